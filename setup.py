"""Installs the start-up hook through which Open3D-ML finds the plugin. Metadata is in setup.cfg."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithHook(build_py):
    def run(self):
        super().run()
        # An editable install discards the build folder, and keeps only what `install` is given.
        root = (
            self.get_finalized_command("install").install_lib
            if self.editable_mode
            else self.build_lib
        )
        Path(root, "o3d_picasso.pth").write_text("import o3d_picasso_hook as h; h.install()\n")


setup(cmdclass={"build_py": BuildWithHook})
