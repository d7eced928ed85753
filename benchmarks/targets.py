"""A figure beside its target."""


def at_most(figure: float, target: float) -> str:
    return f"{figure:.3g} (at most {target}: {'met' if figure <= target else 'MISSED'})"


def at_least(figure: float, target: float) -> str:
    return f"{figure:.3g} (at least {target}: {'met' if figure >= target else 'MISSED'})"
