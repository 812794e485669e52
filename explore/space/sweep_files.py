"""Turns a sweep file of Weights & Biases or of Hydra into the text of a space file."""

import ast
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from engines.command import BUILT_IN_PLACEHOLDERS
from engines.tables import identifier
from explore.errors import InputError
from explore.space import document
from explore.space.grid import MAX_AXIS_VALUES
from measure.objective import MINIMIZE

_BUDGET = "10m"
_STRATEGY_BY_METHOD = {"grid": "grid", "random": "random", "bayes": "tpe"}
_STRATEGY_BY_SAMPLER = {"grid": "grid", "random": "random", "nsga": "nsga2", "tpe": "tpe"}
# What each of W&B's macros makes of a parameter: its `flag` as written, and our `name` for it.
_WORDS_BY_MACRO = {
    "${args}": ("--{flag}={{{name}}}",),
    "${args_no_boolean_flags}": ("--{flag}={{{name}}}",),
    "${args_no_equals}": ("--{flag}", "{{{name}}}"),
    "${args_no_hyphens}": ("{flag}={{{name}}}",),
    "${args_append_hydra}": ("+{flag}={{{name}}}",),
    "${args_override_hydra}": ("++{flag}={{{name}}}",),
}
_DEFAULT_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]
_HYDRA_CALL = re.compile(r"(\w+)\((.*)\)", re.DOTALL)


@dataclass
class ConvertedSweep:
    """A space as it is being made of a sweep file, and what could not be carried over."""

    command: list[str] = field(default_factory=list)
    parameters: dict[str, Any] = field(default_factory=dict)  # as a space file has them
    objective: dict[str, str] = field(default_factory=dict)
    strategy: str = "grid"
    repeats: int = 1
    notes: list[str] = field(default_factory=list)

    def add(self, flag: str, values: Any) -> str:
        """Adds the parameter that a program calls `flag`, and returns our name for it.

        A seed becomes ours, and its values the `repeats`.
        """
        name = re.sub(r"[^\w.]+", "_", identifier(flag)).strip("._") or "parameter"
        if name == "seed":
            self.repeats = len(values) if isinstance(values, list) else 1
            self.notes.append(
                f"{flag}: each run gets a seed of ours, with repeats: {self.repeats}."
            )
            return name
        while name in self.parameters or name in BUILT_IN_PLACEHOLDERS:
            name += "_2"
        self.parameters[name] = values
        return name

    def text(self, source: str) -> str:
        """Returns the space file, which says that it comes from the file named `source`."""
        lines = [f"# Made from {source!a}. What could not be carried over:"]
        lines += [f"# - {' '.join(note.split())}" for note in self.notes]
        lines += ["", "agent: command", f"command: {_yaml(self.command)}"]
        if self.parameters:
            lines.append("parameters:")
            lines += [f"  {_yaml(name)}: {_yaml(each)}" for name, each in self.parameters.items()]
        if self.objective:
            lines.append(f"objective: {_yaml(self.objective)}")
        lines += [f"strategy: {self.strategy}", f"repeats: {self.repeats}", f"budget: {_BUDGET}"]
        return "\n".join([*lines, ""])


def convert_sweep(path: Path) -> ConvertedSweep:
    """Reads the sweep file at `path`. Raises InputError if it is neither W&B's nor Hydra's."""
    text, errors = document.read_text(path), document.ErrorCollector()
    document.parse_document(text, path, errors, "a sweep file", "method: grid")  # and its limits
    errors.raise_if_any()
    try:
        content = YAML(typ="safe", pure=True).load(text)  # which keeps the spelling of its keys
    except YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from None
    sweep, hydra = ConvertedSweep(), content.get("hydra")
    try:
        if isinstance(hydra, dict) and isinstance(hydra.get("sweeper"), dict):
            _read_hydra(content, sweep)
        elif isinstance(content.get("parameters"), dict) and content.keys() & {"method", "program"}:
            _read_wandb(content, sweep)
        else:
            raise ValueError("it has neither W&B's `method` and `parameters`, nor `hydra.sweeper`")
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{path}: this sweep file cannot be read: {error}") from None
    has_range = any(
        isinstance(each, dict) and "step" not in each for each in sweep.parameters.values()
    )
    if has_range and sweep.strategy == "grid":
        sweep.strategy = "random"
        sweep.notes.append(
            "A grid cannot cover a range that has no step, so the strategy is random."
        )
    sweep.notes.append(f"A sweep file has no budget. It is {_BUDGET} here: set a run's real time.")
    example = json.dumps({sweep.objective.get("metric", "loss"): 0.5})
    sweep.notes.append(f"The program must print each result as JSON, like {example}.")
    return sweep


def _yaml(value: Any) -> str:
    """Returns `value` in YAML's flow style, with quotes around text only where it needs them."""
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_yaml(str(k))}: {_yaml(v)}' for k, v in value.items())}}}"
    is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w./-]*", value)
    if is_word and value.lower() not in ("true", "false", "null"):
        return str(value)
    return json.dumps(value, ensure_ascii=False, default=str)


# Weights & Biases


def _read_wandb(content: Mapping[str, Any], sweep: ConvertedSweep) -> None:
    names = {}
    for flag, described in _wandb_parameters(content["parameters"]):
        if (values := _wandb_values(flag, described, sweep.notes)) is not None:
            names[flag] = sweep.add(flag, values)
    program = str(content.get("program") or "train.py")
    if "program" not in content and "command" not in content:
        sweep.notes.append("It names no program, so the command has train.py.")
    for word in map(str, content.get("command") or _DEFAULT_COMMAND):
        sweep.command += _wandb_words(word, program, names, sweep)

    method = str(content.get("method", "grid"))
    sweep.strategy = _STRATEGY_BY_METHOD.get(method, "random")
    if method not in ("grid", "random"):
        sweep.notes.append(f"method: {method} is {sweep.strategy} here; see also thrifty.")
    if metric := content.get("metric"):
        if not (isinstance(metric, dict) and metric.get("name")):
            raise ValueError("metric needs a name, as in 'metric: {name: loss, goal: minimize}'")
        direction = str(metric.get("goal", MINIMIZE))  # as W&B does
        sweep.objective = {"metric": str(metric["name"]), "direction": direction}
        if "target" in metric:
            sweep.notes.append(
                f"metric.target stops nothing; use report --target {metric['target']}."
            )
    else:
        sweep.notes.append("It names no metric, so the program must print wins and losses.")
    fixes = {
        "run_cap": f"use run --max-trials {content.get('run_cap')}",
        "early_terminate": "the strategies halving and thrifty stop weak runs early",
    }
    for key in content:
        if key not in ("program", "command", "method", "metric", "parameters"):
            sweep.notes.append(f"{key} is left out{f'; {fixes[key]}' if key in fixes else ''}.")


def _wandb_parameters(parameters: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, described in parameters.items():
        if not isinstance(described, dict):
            raise ValueError(f"{prefix}{key} needs `value`, `values`, or `min` and `max`")
        if "parameters" in described:
            yield from _wandb_parameters(described["parameters"], f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", described


def _wandb_values(flag: str, described: Mapping[str, Any], notes: list[str]) -> Any:
    """Returns a parameter's values as a space file has them, or None if it has to be left out."""
    kind = str(described.get("distribution", ""))
    if "value" in described or "values" in described:
        values = [described["value"]] if "value" in described else list(described["values"])
        if any(isinstance(value, dict) for value in values):
            notes.append(f"{flag} is left out: a value may not be a mapping.")
            return None
        if "probabilities" in described:
            notes.append(f"{flag}: its probabilities are left out, so all its values count alike.")
        is_plain = len(values) == 1 and not isinstance(values[0], list | None)
        return values[0] if is_plain else values
    if "normal" in kind:
        mean, std = float(described.get("mu", 0)), float(described.get("sigma", 1))
        low, high, is_log = mean - 2 * std, mean + 2 * std, "log" in kind
        low, high = (math.exp(low), math.exp(high)) if is_log else (low, high)
        notes.append(f"{flag}: {kind} has become a range, two sigmas either way.")
    elif {"min", "max"} <= described.keys() and "beta" not in kind:
        low, high, is_log = described["min"], described["max"], "log" in kind
        if kind == "int_uniform" or (not kind and type(low) is type(high) is int):
            return {"low": int(low), "high": int(high)} | (
                {"step": 1} if (low, high) == (0, 1) else {}
            )
        low, high = float(low), float(high)
        if is_log and not kind.endswith("_values"):  # its ends are exponents
            sign = -1 if kind.startswith("inv_") else 1
            low, high = sorted([math.exp(sign * low), math.exp(sign * high)])
    else:
        notes.append(
            f"{flag} is left out: there is nothing like {kind or 'its distribution'} here."
        )
        return None
    low, high = (float(f"{end:.12g}") for end in (low, high))
    if kind.startswith("q_"):
        step = described.get("q", 1)
        multiples = range(round(low / step), round(high / step) + 1)
        if not is_log and len(multiples) <= MAX_AXIS_VALUES:
            return {
                "low": round(multiples[0] * step, 12),
                "high": round(multiples[-1] * step, 12),
                "step": step,
            }
        if type(step) is int:
            low, high = max(1, round(low)) if is_log else round(low), round(high)
        if step != 1:
            notes.append(f"{flag}: its values are not rounded to multiples of {step}.")
    return {"low": low, "high": high} | ({"log": True} if is_log else {})


def _wandb_words(
    word: str, program: str, names: Mapping[str, str], sweep: ConvertedSweep
) -> Iterator[str]:
    """Yields what one `word` of W&B's command becomes. `names` has ours for each flag."""
    if word.startswith("${args"):
        if word not in _WORDS_BY_MACRO:
            sweep.notes.append(f"{word} is not known here, so the program gets --name=value.")
        for flag, name in names.items():
            values = sweep.parameters.get(name)
            is_flag = all(
                type(v) is bool for v in (values if isinstance(values, list) else [values])
            )
            if is_flag and word == "${args_no_boolean_flags}" and identifier(flag) == name:
                yield f"{{--{flag}}}"
                continue
            templates = _WORDS_BY_MACRO.get(word, _WORDS_BY_MACRO["${args}"])
            yield from (template.format(flag=flag, name=name) for template in templates)
            if is_flag and "hydra" not in word and "hyphens" not in word:
                sweep.notes.append(
                    f"{flag} is passed as true or false, where W&B has True or False."
                )
    elif word != "${env}":
        word = word.replace("${interpreter}", "python").replace("${program}", program)
        if "${" in word:
            sweep.notes.append(f"{word} is passed as it is written.")
        yield re.sub(r"\{(\w[\w-]*)\}", r"{{\1}}", word)


# Hydra


def _read_hydra(content: Mapping[str, Any], sweep: ConvertedSweep) -> None:
    sweeper = content["hydra"]["sweeper"]
    sweep.command = ["python", "train.py"]
    sweep.notes.append("It names no program, so the command has train.py.")
    if not isinstance(sweeper.get("params"), dict):
        raise ValueError("hydra.sweeper has no `params`")
    for key, written in sweeper["params"].items():
        flag = str(key).lstrip("+")
        try:
            values = _hydra_values(written) if isinstance(written, str) else [written]
        except ValueError as error:
            sweep.notes.append(f"{key} is left out: {error}.")
        else:
            is_plain = (
                isinstance(values, list)
                and len(values) == 1
                and not isinstance(values[0], list | None)
            )
            sweep.command.append(f"{key}={{{sweep.add(flag, values[0] if is_plain else values)}}}")

    hints = json.dumps(
        [content.get("defaults"), sweeper.get("sampler"), sweeper.get("_target_")], default=str
    ).lower()
    samplers = (strategy for word, strategy in _STRATEGY_BY_SAMPLER.items() if word in hints)
    is_optuna = "optuna" in hints or "n_trials" in sweeper
    sweep.strategy = next(samplers, "tpe") if is_optuna else "grid"
    direction = sweeper.get("direction", MINIMIZE)
    if isinstance(direction, list):
        direction = direction[0]
        sweep.notes.append("Only the first of its objectives ranks the designs.")
    sweep.objective = {
        "metric": str(content.get("optimized_metric", "value")),
        "direction": str(direction),
    }
    if "optimized_metric" not in content:
        sweep.notes.append(f"It names no metric, so this is to {direction} one called value.")
    fixes = {"n_trials": "run --max-trials", "n_jobs": "run --workers"}
    for key, value in sweeper.items():
        if key not in ("params", "direction", "_target_"):
            fix = f"; use {fixes[key]} {value}" if key in fixes else ""
            sweep.notes.append(f"hydra.sweeper.{key} is left out{fix}.")
    if "launcher" in content["hydra"] or "launcher" in hints:
        sweep.notes.append("Its launcher is left out; see run --cluster.")


def _hydra_values(text: str) -> Any:
    """Returns the values of one of Hydra's overrides, as a list or as a range.

    Raises ValueError for what has no equal here.
    """
    items = _split_arguments(text)
    if not (len(items) == 1 and (call := _HYDRA_CALL.fullmatch(items[0]))):
        return list(map(_hydra_value, items))
    function, arguments = call[1], _split_arguments(call[2])
    plain = [re.sub(r"^(start|stop|end|step|sweep)\s*=\s*", "", each) for each in arguments]
    if function == "choice":
        return list(map(_hydra_value, arguments))
    if function == "interval" and len(plain) == 2:
        return {"low": float(plain[0]), "high": float(plain[1])}
    if function == "range" and 1 <= len(plain) <= 3:
        numbers = [
            ast.literal_eval(each) if re.fullmatch(r"[-+\d.eE]+", each) else float(each)
            for each in plain
        ]
        start, stop, step = (*([0] if len(numbers) == 1 else []), *numbers, 1)[:3]
        if (
            not step
            or not 0 < (count := math.ceil(round((stop - start) / step, 9))) <= MAX_AXIS_VALUES
        ):
            raise ValueError(f"{text} has no values, or too many")
        return [round(start + number * step, 12) for number in range(count)]
    if function in ("sort", "shuffle"):
        return _hydra_values(",".join(each for each in plain if not each.startswith("reverse")))
    if function == "tag" and plain:
        values = _hydra_values(plain[-1])
        return values | {"log": True} if isinstance(values, dict) and "log" in plain else values
    if function in ("int", "float") and plain:
        kind, values = {"int": int, "float": float}[function], _hydra_values(",".join(plain))
        if isinstance(values, dict):
            return values | {end: kind(values[end]) for end in ("low", "high")}
        return list(dict.fromkeys(map(kind, values)))
    raise ValueError(f"there is nothing like {text} here")


def _hydra_value(text: str) -> Any:
    if text.startswith("[") and text.endswith("]"):
        return list(map(_hydra_value, _split_arguments(text[1:-1])))
    if text.startswith("{"):
        raise ValueError("a value may not be a mapping")
    if text[:1] in ("'", '"'):
        return text[1:-1]
    words = {"true": True, "false": False, "null": None}
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text):
        return int(text) if text.lstrip("-+").isdecimal() else float(text)
    return words.get(text.lower(), text)


def _split_arguments(text: str) -> list[str]:
    """Splits `text` at the commas that stand outside all brackets and quotes."""
    items, depth = [""], 0
    for token in re.findall(r"""'[^']*'|"[^"]*"|.""", text, re.DOTALL):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and not depth:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items if item.strip()]
