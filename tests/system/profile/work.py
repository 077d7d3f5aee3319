"""Parses its own standard library, so that Python's functions call each other through C."""

import ast
import inspect
import re

for _ in range(6):
    sorted(re.findall(r"\w+", ast.dump(ast.parse(ast.unparse(ast.parse(inspect.getsource(ast)))))))
