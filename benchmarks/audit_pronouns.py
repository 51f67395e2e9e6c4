"""Puts "her" in the place of each "him" and "his" of real texts, and counts how often the gender check restores it."""

import argparse
import re
from collections import Counter
from random import Random

from datamodules.files.formats import TextFormat
from datamodules.files.texts import TextSource
from explainers.text.checks.gender import gender
from explainers.text.checks.prose import Prose


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="Of texts.")
    source, tried, restored = TextSource(parser.parse_args().table, TextFormat()), Counter[str](), Counter[str]()
    for row in source.read(next(iter(source.splits))).rows:
        text = re.sub(r"\b(him|his)\b", "her", row.text)
        _, edits = next(gender(Prose(text, (0, len(text)), Random(0))), ("", ()))  # The check skips some texts.
        for edit in edits:
            if edit.old == "her" != (own := row.text[edit.start : edit.end]):
                tried[own] += 1
                restored[own] += edit.new == own
    for word, count in tried.items():
        print(f"{word}: {restored[word]:,} of {count:,} ({restored[word] / count:.1%})")


if __name__ == "__main__":
    main()
