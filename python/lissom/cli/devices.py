"""`lissom devices`."""

from typing import Annotated

import typer

from lissom import workbench
from lissom.cli import job, terminal


def devices(
    everything: Annotated[
        bool, typer.Option("--all", help="Also say how to get each provider that is not installed.")
    ] = False,
    as_json: job.Json = False,
) -> None:
    """List the CPU's features, the providers' plug-ins and their devices, and why any is unusable."""
    machine = workbench.devices()
    if as_json:
        return terminal.print_json(machine)
    cpu = machine.cpu
    terminal.say(f"CPU: {cpu.name}, {terminal.counted(cpu.threads, 'thread')}", "bold")
    terminal.say(f"  instruction sets: {', '.join(cpu.instruction_sets)} (in use: {cpu.active})")
    terminal.say(f"GPUs and NPUs: {', '.join(machine.accelerators) or 'none found'}", "bold")
    absent = [
        plugin for plugin in machine.plugins if not plugin.library and "is not installed" in plugin.problem
    ]
    for plugin in machine.plugins:
        if plugin in absent:
            continue
        terminal.say()
        title = " ".join(filter(None, (plugin.provider, plugin.version)))
        terminal.say(f"{title}: {'usable' if plugin.usable else 'UNUSABLE'}", "bold")
        for line in filter(None, (plugin.library, plugin.problem)):
            terminal.say(f"  {line}")
        for number, device in enumerate(plugin.devices):
            memory = ", with its own memory" if device.has_own_memory else ""
            terminal.say(
                f"  device {number}: {device.hardware}{memory}{device.problem and ': '}{device.problem}"
            )
    terminal.say()
    if everything:
        for plugin in absent:
            terminal.say(plugin.problem)
    else:
        names = ", ".join(plugin.provider.removesuffix("ExecutionProvider") for plugin in absent)
        terminal.say(f"Not installed: {names}. --all says how to get each.")
