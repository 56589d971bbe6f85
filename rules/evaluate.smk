# Scoring goes before further training, so that `fslm report` has something to show in mid-run.
use rule automaton as evaluate with:
    output:
        update(wiring.store_file("evaluate")),
    priority: 2


use rule evaluate as measure with:
    output:
        update(wiring.store_file("measure")),


# The KL and every other measure.
use rule evaluate as evaluate_chunk with:
    output:
        wiring.receipt("evaluate"),
