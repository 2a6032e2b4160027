"""The tree alone, beside those of mctx and LightZero."""

from benchmarks.spec import Figure, Ratio, Row, Side


def tree(roots: int, actions: int, width: int, simulations: int = 50, aim: str = "", quick=False) -> Row:
    """`aim` adds a target: "best" is 3x the faster peer, "model" is 80% of the time in the model."""
    shape = {"roots": roots, "actions": actions, "width": width, "simulations": simulations}
    best, share = ">= 3" if aim == "best" else "", ">= 0.8" if aim == "model" else ""
    sides, lines = {}, []
    for rule, rule_label in ("gumbel", "Gumbel"), ("puct", "PUCT"):
        rates = {}
        for side, label in ("zero", "zero"), ("mctx", "mctx"), ("lightzero", "LightZero"):
            args = {"side": side, "rule": rule, **shape}
            sides[f"{side}_{rule}"] = Side(label, "tree", args, None if side == "zero" else side)
            rates[side] = Figure(f"{rule_label}, simulations a second", f"{side}_{rule}", "simulations_per_second")
        ours, mctx, lightzero = rates.values()
        lines += [
            *rates.values(),
            Ratio(f"{rule_label}, zero / the faster peer", ours, [mctx, lightzero], best),
            Ratio(f"{rule_label}, zero / LightZero", ours, [lightzero], ">= 1"),
            Figure(
                f"{rule_label}, share of time in the model",
                ours.side,
                "model_share",
                share,
            ),
        ]
    title = f"Roots {roots}, actions {actions}, model width {width}, simulations {simulations}"
    name = f"tree_{roots}x{actions}_width{width}"
    return Row(name, title, sides, lines, quick={side: {} for side in sides if quick})


TREE = [
    tree(256, 18, 8, aim="best", quick=True),
    tree(256, 18, 128, aim="model"),
    tree(1, 4, 128),
    tree(8, 4, 128),
    tree(8, 82, 128, simulations=400),
]
