"""A dataset from a large csv and xlsx file: `python -m tests.benchmarks.spreadsheets [--megabytes N]`.

Each file has that size on disk, so the workbook holds more rows. Each is read in a new process.
"""

import argparse
import io
import json
import random
import subprocess
import sys
import tempfile
import zipfile
from itertools import count
from pathlib import Path

import xlsxwriter

import agentlab as al
from tests.benchmarks.formats import peak_megabytes, timed

_MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'


def rows():
    """The header, then distinct rows in English and Chinese without end."""
    chance = random.Random(0)
    words = ["".join(chance.choices("etaoinshrdlu云盘扩容价格", k=5)) for _ in range(5000)]
    # Far more text than the 32 KB in which compression can see a repeat.
    texts = [[" ".join(chance.choices(words, k=length)) for length in (15, 50)] for _ in range(2000)]
    yield "question", "expected"
    for number in count():
        question, expected = texts[number % len(texts)]
        yield f"{number} {question}", f"{expected} {number}"


def write_csv(path, size):
    with path.open("wb") as file:
        for number, row in enumerate(rows()):  # noqa: B007
            file.write(",".join(row).encode() + b"\r\n")
            if file.tell() >= size:
                break
    return number


def write_xlsx(path, size):
    """With shared strings, as Excel saves it. The XML is written here, as a library takes minutes."""
    small = io.BytesIO()
    with xlsxwriter.Workbook(small) as book:
        book.add_worksheet().write_string(0, 0, "question")
    strings, sheet = "xl/sharedStrings.xml", "xl/worksheets/sheet1.xml"
    with (
        zipfile.ZipFile(small) as parts,
        path.open("wb") as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name in set(parts.namelist()) - {strings, sheet}:
            archive.writestr(name, parts.read(name))
        with archive.open(strings, "w", force_zip64=True) as member:
            member.write(f"<sst {_MAIN}>".encode())
            for number, (question, expected) in enumerate(rows()):  # noqa: B007
                member.write(f"<si><t>{question}</t></si><si><t>{expected}</t></si>".encode())
                if file.tell() >= 0.94 * size:  # the sheet takes the rest
                    break
            member.write(b"</sst>")
        row = '<row r="{0}"><c r="A{0}" t="s"><v>{1}</v></c><c r="B{0}" t="s"><v>{2}</v></c></row>'
        cells = "".join(row.format(at + 1, 2 * at, 2 * at + 1) for at in range(number + 1))
        archive.writestr(sheet, f"<worksheet {_MAIN}><sheetData>{cells}</sheetData></worksheet>")
    return number


def read_alone(path):
    """Print the time, the peak memory and the cases, after a small file has paid for the imports."""
    with al.Lab(f"{path}-lab") as lab:
        lab.dataset("small", "question,expected\n云盘?,Yes\n".encode())
        wall, cpu = timed(lambda: lab.dataset("large", path))
        print(json.dumps([wall, cpu, peak_megabytes(), len(lab.dataset("large"))]))


def main(megabytes):
    for kind, write in (("csv", write_csv), ("xlsx", write_xlsx)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"cases.{kind}")
            written = write(path, megabytes * 2**20)
            command = [sys.executable, "-m", "tests.benchmarks.spreadsheets", "--read", path]
            wall, cpu, peak, cases = json.loads(subprocess.check_output(command))
            assert cases == written, (cases, written)
            print(
                f"{kind:<5}{path.stat().st_size / 2**20:>5,.0f} MB {cases:>10,} cases {wall:>6.1f} s "
                f"({cpu:.1f} s of CPU), peak {peak:,.0f} MB"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=50, help="the size of each file")
    parser.add_argument("--read", help=argparse.SUPPRESS)
    options = parser.parse_args()
    read_alone(options.read) if options.read else main(options.megabytes)
