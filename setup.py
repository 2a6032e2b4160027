"""Builds the tree search. Everything else about the package is in pyproject.toml."""

from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

MSVC_FLAGS = ["/std:c++17", "/O2"]
# Without traps, loops that compare floats can be vectorised. Without contraction, a loop's vector body and
# scalar tail round alike, so a root's result does not depend on its place in the batch.
GNU_FLAGS = ["-std=c++17", "-O3", "-g0", "-fno-trapping-math", "-ffp-contract=off"]


class BuildTree(build_ext):
    def build_extension(self, ext: Extension) -> None:
        ext.extra_compile_args = MSVC_FLAGS if self.compiler.compiler_type == "msvc" else GNU_FLAGS
        super().build_extension(ext)


tree = Extension(
    "zero.mcts.ctree._tree",
    sources=["zero/mcts/ctree/_tree.pyx"],
    depends=sorted(glob("zero/mcts/ctree/*.hpp")),
    language="c++",
)

setup(ext_modules=[tree], cmdclass={"build_ext": BuildTree})
