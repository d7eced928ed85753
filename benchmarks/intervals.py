"""How often an eval's interval covers the true pass rate, and how often it calls two crews different."""

from random import Random

from moot.evals.statistics import paired_difference, pass_interval

EVALS = 4000
RATES = (0.5, 0.8, 0.95)
EQUAL, BETTER, WORSE = 0.7, 0.8, 0.6


def play(random, cases, repeats, correlation, *rates):
    """Each crew's pass rate on each case. A case that is hard for one crew is hard for the others."""
    scores = []
    for _ in range(cases):
        # A run repeats its case's usual luck, or draws its own. Two runs both repeat it as often as `correlation`.
        usual, steady = random.random(), correlation**0.5
        lucks = [[usual if random.random() < steady else random.random() for _ in range(repeats)] for _ in rates]
        scores.append([sum(luck < rate for luck in own) / repeats for rate, own in zip(rates, lucks, strict=True)])
    return list(zip(*scores, strict=True))


def covered(cases, repeats, correlation, rate, evals=EVALS):
    random = Random(1)
    intervals = (pass_interval(*play(random, cases, repeats, correlation, rate), repeats) for _ in range(evals))
    return sum(low <= rate <= high for low, high in intervals) / evals


def called_different(cases, repeats, correlation, ours, theirs, evals=EVALS):
    random, called = Random(1), 0
    for _ in range(evals):
        pairs = zip(*play(random, cases, repeats, correlation, ours, theirs), strict=True)
        low, high = paired_difference([a - b for a, b in pairs])
        called += low > 0 or high < 0
    return called / evals


def main():
    covers = [f"Covers {rate:.0%}" for rate in RATES]
    heads = ["Cases", "Repeats", "Correlation", *covers, "Equal, called different", "20 points apart, told apart"]
    print("|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|")
    for cases in (10, 30, 100):
        for repeats, correlation in ((1, 0.5), (5, 0), (5, 0.5), (5, 0.8)):
            design = cases, repeats, correlation
            shares = [covered(*design, rate) for rate in RATES]
            shares += called_different(*design, EQUAL, EQUAL), called_different(*design, BETTER, WORSE)
            print("|", " | ".join([*map(str, design), *(f"{share:.1%}" for share in shares)]), "|", flush=True)


if __name__ == "__main__":
    main()
