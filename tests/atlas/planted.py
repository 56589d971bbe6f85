"""Write the tables of a made-up search, in the workflow's form, whose verdicts are known."""

import pandas as pd

RANGES = ((0, 40), (41, 128), (129, 512))
BIGRAM_KL = (2.0, 8.0, 32.0, 64.0)


def write_search(folder, searches, with_answers=(), ranges=RANGES):
    """Write `searches`, which maps a learner and a language to each trial's error in each range.

    A trial of None diverged, and a search of one trial is a learner with nothing to choose.
    """
    languages = dict.fromkeys(language for _, language in searches)
    bigram = {("bigram", language): [(1,) * len(ranges)] for language in languages}
    lengths, trials = [], []
    for (learner, language), own in (searches | bigram).items():
        chosen = min((errors for errors in own if errors), key=lambda errors: errors[1])
        for number, errors in enumerate(own, start=1):
            path = f"{learner} {language} {number}"
            model = {"learner": learner, "automaton": language, "checkpoint_path": path}
            model["selected"] = number == own.index(chosen) + 1
            trial = {**model, "trial": number, "outcome": "finished" if errors else "diverged"}
            for (low, high), error, baseline in zip(ranges, errors or (), BIGRAM_KL, strict=False):
                scores = {"kl": error * baseline, "accuracy": None}
                if language in with_answers:
                    # A model can have a tiny KL, and yet get most answers wrong.
                    scores = {"kl": error / 1_000, "accuracy": 1 - error}
                lengths.append({**model, "low": low, "high": high, **scores})
                trial[f"kl_per_token on lengths {low}-{high}"] = scores["kl"] / high
            if len(own) > 1:
                trials.append(trial)
    folder.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(lengths).to_csv(folder / "lengths.csv", index=False)
    pd.DataFrame(trials).to_csv(folder / "trials.csv", index=False)
    (folder / "config.yaml").write_text("evaluation: {strings: 500}\n")
    return folder
