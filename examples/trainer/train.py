"""A trainer that knows nothing of az-explore, and needs only Python itself.

It learns Connect Four by self-play. A position's value is a sum of weights, one for what each line
of four holds, and temporal differences correct them. All that makes it fit for a sweep is that it
prints its results as lines of JSON.
"""

import argparse
import json
import math
import random
import time
from pathlib import Path

ROWS, COLUMNS = 6, 7
LINES = [
    [(column + n * right) * ROWS + row + n * up for n in range(4)]
    for column in range(COLUMNS)
    for row in range(ROWS)
    for right, up in [(1, 0), (0, 1), (1, 1), (1, -1)]
    if column + 3 * right < COLUMNS and 0 <= row + 3 * up < ROWS
]
# A line's content is a number in base 3. For each square: its lines, and its digit's worth there.
THROUGH = [
    [(number, 3 ** line.index(square)) for number, line in enumerate(LINES) if square in line]
    for square in range(ROWS * COLUMNS)
]
EMPTY = [81 * number for number in range(len(LINES))]  # each line's first weight


def play(weights: list[float], chance: list[float], rate: float) -> int:
    """One game, with each side's chance of a random move. Returns the first side's result."""
    lines, heights, value = EMPTY.copy(), [0] * COLUMNS, 0.0
    for ply in range(ROWS * COLUMNS):
        disc, sign = 1 + ply % 2, 1 - 2 * (ply % 2)
        gains = {}
        for column in (column for column in range(COLUMNS) if heights[column] < ROWS):
            through = THROUGH[column * ROWS + heights[column]]
            changes = [(lines[line], lines[line] + disc * worth) for line, worth in through]
            wins = any(new % 81 == 40 * disc for _, new in changes)
            gains[column] = (
                math.inf if wins else sign * sum(weights[b] - weights[a] for a, b in changes)
            )
        is_random = random.random() < chance[ply % 2]
        column = random.choice(list(gains)) if is_random else max(gains, key=gains.__getitem__)
        if rate and not is_random:
            value = sum(weights[line] for line in lines)
            error = math.tanh(value + sign * gains[column]) - math.tanh(value)
            for line in lines:
                weights[line] += rate * error
        if gains[column] == math.inf:
            return sign
        for line, worth in THROUGH[column * ROWS + heights[column]]:
            lines[line] += disc * worth
        heights[column] += 1
    return 0


def test(weights: list[float]) -> dict[str, int]:
    """Against random moves, on each side in turn."""
    results = [play(weights, [0, 1], 0) for _ in range(100)]
    results += [-play(weights, [1, 0], 0) for _ in range(100)]
    return {"wins": results.count(1), "draws": results.count(0), "losses": results.count(-1)}


def main() -> None:
    parser = argparse.ArgumentParser()
    for flag in ("--lr", "--exploration", "--seconds"):
        parser.add_argument(flag, type=float, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path, required=True)
    options, started = parser.parse_args(), time.monotonic()

    if (saved := options.folder / "weights.json").exists():
        weights = json.loads(saved.read_text())
        random.seed(options.seed + sum(weights))
    else:
        random.seed(options.seed)
        weights = [random.gauss(0, 0.001) for _ in range(81 * len(LINES))]
        print(json.dumps({"checkpoint": 0, **test(weights)}))
    for share in (0.25, 0.5, 1):
        while time.monotonic() - started < share * options.seconds:
            play(weights, [options.exploration] * 2, options.lr)
        print(json.dumps(test(weights)))
    saved.write_text(json.dumps(weights))


if __name__ == "__main__":
    main()
