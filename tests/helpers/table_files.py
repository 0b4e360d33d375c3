"""Write a table from its lines."""


def table(folder, *lines, name="a.csv"):
    (folder / name).write_text("\n".join(lines), encoding="utf-8")
    return folder / name
