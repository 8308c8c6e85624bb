"""What PyInstaller cannot see in Lissom's imports: the example models, and the installed plug-ins."""

from PyInstaller.utils.hooks import collect_all, collect_data_files

from lissom import providers

datas = collect_data_files("lissom.datasets")
binaries: list[tuple[str, str]] = []
hiddenimports: list[str] = []

for package in set(providers.installed_packages().values()):
    its_datas, its_binaries, its_modules = collect_all(package)
    datas += its_datas
    binaries += its_binaries
    hiddenimports += its_modules
