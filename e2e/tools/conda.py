"""Install conda-forge packages into a folder: conda.py PREFIX SPEC..."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def main(prefix: str, specs: list[str]) -> None:
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    print(f"{len(records)} packages, {sum(record.size or 0 for record in records) >> 20} MiB", flush=True)
    await install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2:]))
    # Rattler's threads may still be running, and crash an interpreter that is shutting down.
    os._exit(0)
