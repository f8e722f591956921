"""The room that a watched model's record needs."""


def sizes(watching: bool) -> dict[str, int]:
    return {"watching": int(watching)}
