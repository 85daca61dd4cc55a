"""mmt-ray beside the plain recipe: whole processes, one at a time, at the same model size, epochs and budget.

Usage: python -m benchmarks.speed CASES train|search|settings --work FOLDER [--only CASE...]
       [--seeds N] [--slow-seeds N]

`train` is one training, by the baseline method and by MMCL. `search` is a whole MWO search in fp32. `settings` is that
search in the default precision on one core, and with all default settings. The plain recipe needs classes.
"""

from statistics import mean

from benchmarks.processes import Outcome, Processes, cases_in, parser_for, print_table

SAME = ["model.width=64", "model.encoder_layers=2", "model.decoder_layers=2", "model.heads=2"]
SAME += ["model.feed_forward=128", "model.members=1", "train.epochs=9", "search.budget=15", "search.confirm=0"]
SEARCH_SETTINGS = [*SAME, "method=mwo", "train.precision=fp32"]


def train(run, experiment, seed, slow):
    if slow:
        yield "plain baseline", run.peer("plain_recipe.py", "baseline", experiment, "--seed", seed)
    yield "baseline", run.ours("train", experiment, seed, *SAME, "method=baseline")
    yield "MMCL", run.ours("train", experiment, seed, *SAME, "method=mmcl")


def search(run, experiment, seed, slow):
    if slow:
        yield "plain search", run.peer("plain_recipe.py", "mwo", experiment, "--seed", seed)
    yield "search", run.ours("search", experiment, seed, *SEARCH_SETTINGS)


def settings(run, experiment, seed, slow):
    yield from search(run, experiment, seed, slow)
    if slow:
        alone = {"before": ["taskset", "--cpu-list", "0"]}
        yield "on one core", run.ours("search", experiment, seed, *SAME, "method=mwo", "search.concurrency=1", **alone)
        yield "default settings", run.ours("search", experiment, seed, "method=mwo")


def row(name, runs):
    """Each cell has the mean time, how many times faster than the plain recipe that is, and the mean test reward."""
    outcomes = ([run[work] for run in runs if work in run] for work in runs[0])
    plain, *ours = (Outcome(*map(mean, zip(*each, strict=True))) for each in outcomes)
    cells = [f"{own.seconds:.1f} s, {plain.seconds / own.seconds:.1f}×, {own.reward:.3f}" for own in ours]
    return [name, f"{plain.seconds:.1f} s, {plain.reward:.3f}", *cells]


def main():
    jobs, parser = {"train": train, "search": search, "settings": settings}, parser_for(__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--slow-seeds", type=int, help="fewer for the plain recipe, one core and default settings")
    parser.add_argument("--only", nargs="+", help="the names of the cases to run")
    args = parser.parse_args()
    run, slow = Processes(args.work), args.slow_seeds or args.seeds
    runs = {
        case: [dict(jobs[args.job](run, experiment, seed, seed < slow)) for seed in range(args.seeds)]
        for case, experiment in cases_in(args.cases).items()
        if case in (args.only or [case])
    }
    runs["pooled"] = [own for case in runs.values() for own in case]
    print_table(["Case", *runs["pooled"][0]], [row(*item) for item in runs.items()])


if __name__ == "__main__":
    main()
