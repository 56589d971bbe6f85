"""The columns of results.csv. docs/formats.md says what each means."""

FROM_SCORES = ("test_entropy", "mean_length", "kl", "kl_se", "kl_test", "kl_test_se")
MORE_SCORES = ("kl_per_token", "test_cross_entropy", "capacity_floor")
FROM_AUTOMATON = (
    *("entropy_se", "entropy_exact", "reachable_states", "minimal_states"),
    *("least_hidden_size", "nondeterminism"),
)
FROM_DATASET = ("train_size", "test_size", "test_shortfall", "cut_fraction")
COLUMNS = (
    *("learner", "automaton", "states", "symbols", "rank", "replicate", "hidden_size"),
    *("entropy", "expected_length", *FROM_SCORES, *MORE_SCORES, *FROM_AUTOMATON),
    *(*FROM_DATASET, "series", "kind", "family", "topology", "backend", "floor_applies"),
    *("automaton_path", "dataset_path", "checkpoint_path", "kl_path"),
)
# Lists, which the figures use and results.csv leaves to the KL files.
CURVES = ("loss_curve", "training_steps", "kl_by_position", "tokens_by_position")
