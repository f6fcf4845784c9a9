"""The smallest job that writes an output folder."""

from schemas.files import storage
from schemas.files.output import Output


def job(folder, name, overwrite=True):
    with Output(str(folder), name, ("parts", "done"), overwrite) as output:
        if not output.drafted:
            output.start()
            for file in "done", "parts/common", f"parts/{name}":
                storage.write(f"{output.draft}/{file}", name)
        output.publish()


def result(name):
    return dict.fromkeys(["done", "parts/common", f"parts/{name}"], name.encode())
