def test_a_baseline_with_another_search_is_named(plan):
    text = "search: {samples: 4, space: {adda.lr: [0.1, 0.2]}}\nselection: info_max"
    [warning] = plan(text, methods=["source_only", "adda"]).warnings
    assert warning.startswith("No source-only row shares the search (lr) of adda.")
    assert plan(text.replace("adda.lr", "lr"), methods=["source_only", "adda"]).warnings == []


def test_closed_set_methods_under_an_open_protocol_get_a_warning(plan):
    text = "methods: [source_only, mcc, osbp, sam, tent]\ndatasets: [office31/dslr:webcam]\n"
    assert (
        plan(text + "set: {protocol: open}")
        .warnings[0]
        .startswith(
            "The target has unknown classes, which mcc, tent will adapt to as if they were known."
        )
    )
    assert plan(text.replace("osbp, ", "") + "set: {protocol: partial}").warnings == []
