"""PyInstaller finds the hook in this folder through an entry point, so its users need no flags."""

import os


def hook_folders() -> list[str]:
    return [os.path.dirname(__file__)]
