"""``nfs benchmark``."""

import argparse
from dataclasses import replace
from itertools import chain

from nfs_torch.checks import require_counts
from nfs_torch.cli.drafts import changed, changed_where_known, resolved
from nfs_torch.cli.run_folder import RunFolder
from nfs_torch.cli.settings import COMMAND_DEFAULTS, Request, as_yaml, build, show_config
from nfs_torch.cli.terminal import show_best, show_results
from nfs_torch.cli.train import references, shared_task
from nfs_torch.evaluation import benchmark
from nfs_torch.presets import Config, read_preset

_OWN = ("model.", "learner.", "max_epochs")  # settings that only some models have


def run(arguments: argparse.Namespace) -> None:
    """Compare the models, and keep the one that validates best."""
    request = Request.parse(arguments)
    request.values.pop("used", None)  # a saved config.yaml's record of what won
    if one := request.values.get("model._target_", request.choices.get("model")):
        raise ValueError(f"a benchmark takes a list, as in models=[{one},lstm]")
    defaults = COMMAND_DEFAULTS["benchmark"]
    own = {key: request.values.pop(key, default) for key, default in defaults.items()}
    require_counts(seeds=own["seeds"], trials=own["trials"])
    shared = replace(
        request, values={k: v for k, v in request.values.items() if not k.startswith(_OWN)}
    ).draft(request.values)
    if arguments.cfg:
        common = {k: v for k, v in shared.items() if k not in ("model", "learner", "search")}
        given = {k: v for k, v in request.values.items() if k.startswith(_OWN)}
        return show_config(common, request.source, arguments.resolve, **own, **given)
    shared = resolved(shared)
    request.require_device(shared["device"])
    tables = request.source.tables()
    task = build(shared, request.source)
    listed = own["models"] if isinstance(own["models"], list) else [own["models"]]
    pools = _candidates(request, [*listed, *references(task, tables)], own["trials"])
    for config in chain(*pools.values()):
        config["lags"] = shared["lags"]  # a preset's own lags would change the dates scored
        config["task"] = shared_task(task, tables)
    models = {name: [build(c, request.source) for c in pool] for name, pool in pools.items()}
    if task.is_plain(tables) and listed == defaults["models"]:
        models = {n: pool for n, pool in models.items() if not pool[0].model.look_back(False)}
    seeds = range(shared["seed"], shared["seed"] + own["seeds"])
    with RunFolder.named(arguments.out, request.source.data, "benchmark") as folder:
        running = folder.running(request)
        results = benchmark(models, tables, seeds, reference=arguments.reference, **running)
        used = {name: pools[name][number] for name, number in results.chosen.items()}
        text = as_yaml(own | request.choices | request.values | {"used": used}, request.source)
        folder.write(text, results, results.best, tables, paper=True)
    show_results(results, results.best, tested=True)
    show_best(results, results.best, folder.path)


def _candidates(request: Request, names: list[str], trials: int) -> dict[str, list[Config]]:
    """Each model's configurations. A setting holds, untuned, for the models that have it."""
    configs = {
        name: request.choosing({"model": name}).draft(request.values, is_strict=False)
        for name in names
    }
    if configs["linear"]["model"]["_target_"] != read_preset("linear")["model"]["_target_"]:
        raise ValueError("an option sets model._target_ for all models; list that class in models")
    pools = {}
    for name, config in changed_where_known(configs, request.values).items():
        search = [each for each in config.pop("search") if not set(each) & set(request.values)]
        pool = [config, *(changed(config, change) for change in search)]
        pools[name] = list(map(resolved, pool[:trials]))
    return pools
