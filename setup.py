"""Puts the zoo into the wheel, so that loading a model needs no network."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithZoo(build_py):
    """Copies `zoo/` to `opd_tf/zoo/models/`. An editable install reads it in place."""

    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            packaged = Path(self.build_lib, "opd_tf", "zoo", "models")
            shutil.rmtree(packaged, ignore_errors=True)
            shutil.copytree("zoo", packaged)


setup(cmdclass={"build_py": BuildWithZoo})
