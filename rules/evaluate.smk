use rule automaton as evaluate with:
    output:
        update(wiring.store_file("evaluate")),


use rule evaluate as evaluate_chunk with:
    output:
        wiring.receipt("evaluate"),
