"""Ids as people see them. Each begins with a letter for its kind, which also stops a spreadsheet reading a number."""


def fragment_name(number: int) -> str:
    return f"f{number:016x}"


def assembly_name(number: int) -> str:
    return f"a{number:016x}"


def cluster_name(number: int) -> str:
    return f"c{number:016x}"
