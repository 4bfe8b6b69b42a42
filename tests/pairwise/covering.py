"""A seeded search for a covering array of strength 2 with a given number of rows."""

import math
import random
from collections import Counter
from itertools import combinations, product

MAX_ITERATIONS = 200_000
TEMPERATURE = 0.25


def get_required_pairs(factors, is_valid):
    """Return every pair of `(factor, level)` from two factors that `is_valid` accepts as a partial row."""
    levels = [[(factor, level) for level in factors[factor]] for factor in sorted(factors)]
    pairs = (pair for first, second in combinations(levels, 2) for pair in product(first, second))
    return {pair for pair in pairs if is_valid(dict(pair))}


def get_covered_pairs(rows):
    return [pair for row in rows for pair in combinations(sorted(row.items()), 2)]


def generate_rows(factors, templates, is_valid, seed):
    """Complete each of `templates` so that the rows cover all required pairs, by simulated annealing.

    A template fixes some levels. It gets a level of every other factor that has a valid one.
    """
    generator, rows, free_cells = random.Random(seed), [], []
    for template in templates:
        rows.append(row := dict(template))
        for factor in (factor for factor in factors if factor not in template):
            if levels := [level for level in factors[factor] if is_valid(row | {factor: level})]:
                row[factor] = generator.choice(levels)
                free_cells.append((row, factor))

    counts = Counter(get_covered_pairs(rows))
    missing_count = len(get_required_pairs(factors, is_valid) - counts.keys())
    for _ in range(MAX_ITERATIONS):
        if not missing_count:
            break
        row, factor = generator.choice(free_cells)
        level = generator.choice([level for level in factors[factor] if level != row[factor]])
        if not is_valid(row | {factor: level}):
            continue
        removed, added = (_get_pairs_of_cell(row, (factor, value)) for value in (row[factor], level))
        change = sum(counts[pair] == 1 for pair in removed) - sum(counts[pair] == 0 for pair in added)
        if change <= 0 or generator.random() < math.exp(-change / TEMPERATURE):
            row[factor] = level
            counts.subtract(removed)
            counts.update(added)
            missing_count += change
    return rows


def _get_pairs_of_cell(row, cell):
    return [(min(cell, other), max(cell, other)) for other in row.items() if other[0] != cell[0]]
