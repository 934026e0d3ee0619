"""After random actions, Undo, a reload and a project each restore the state and its results."""

import os
from dataclasses import replace

import numpy as np
import pytest

from grabmdm.persistence import project
from grabmdm.state import file_actions, sample_actions, setting_actions
from grabmdm.state.analysis_state import AnalysisState
from grabmdm_core import InputError, cache
from grabmdm_core.io.formats.source import InputFile
from tests.grabmdm.helpers import analyse_state, open_session


def compute_results(state):
    try:
        analysis = analyse_state(state)
    except InputError as error:
        return str(error)
    ids, labels = analysis.data.ids.tolist(), analysis.clustering.labels_.tolist()
    return ids, labels, analysis.model.layout_.tolist()


def apply_random_action(analysis_session, rng, files, saved_files):
    def choose_random(options):
        return list(options)[rng.integers(len(options))]

    state = analysis_session.state
    ids = [f"P{row:03}" if state.source_kind == "files" else f"s{row}" for row in rng.choice(60, 4)]
    name = choose_random(["odd", "sick", "<b>µ"])
    setting = choose_random([("c", 0.3), ("n_clusters", 2), ("kernel", ("gaussian", "polynomial"))])
    actions = [
        (sample_actions.select_samples, ids),
        (sample_actions.exclude_samples, ids),
        (sample_actions.include_samples, state.excluded[:2]),
        (sample_actions.mask_entries, {view: ids for _, view in state.views[:1]}),
        (
            lambda state: sample_actions.add_to_group(
                sample_actions.select_samples(state, ids), name
            ),
        ),
        (sample_actions.rename_group, name, choose_random(["odd", "even"])),
        (sample_actions.delete_group, name),
        (setting_actions.set_setting, *setting),
        (setting_actions.choose_bandwidth, choose_random(["auto", "published"])),
        (setting_actions.reset_settings,),
        (lambda state: state.with_display(colour=choose_random(["cluster", "distortion"])),),
        (lambda state: replace(state, added_noise=(0.5, 0.0)),),
        (lambda _: analysis_session.resume_source_kind("files"),),
        (lambda _: AnalysisState.create_initial("rings", n=60, dimension=2),),
        (file_actions.add_files, files[:1], "new_files"),
    ]
    if state.source_kind == "files":
        actions += [(file_actions.add_files, files)] * 3
    if state.files:
        actions += [
            (file_actions.remove_file, choose_random(state.files)),
            (file_actions.add_files, [replace(files[0], content=files[0].content + b"\n")]),
            (
                choose_random(
                    [file_actions.replace_with_pending, file_actions.add_pending_as_copies]
                ),
                "files",
            ),
            (file_actions.set_options, "options", "rna", {"roles": {"rna0": "ignored"}}),
        ]
    match rng.integers(12):
        case 0:
            analysis_session.open_file(InputFile("old.grabmdm", choose_random(saved_files)[0]))
        case 1:
            analysis_session.open_file(InputFile("old.json", choose_random(saved_files)[1]))
        case _:
            analysis_session.apply_action("act", *choose_random(actions))


@pytest.mark.parametrize("seed", range(int(os.environ.get("GRABMDM_FUZZ_SEEDS", 4))))
def test_undo_and_reopening_restore_the_state_and_results(seed, analysis_session, files):
    rng, saved_files = np.random.default_rng(seed), []
    past, future = [(analysis_session.state, compute_results(analysis_session.state))], []
    for _ in range(30):
        saved = (
            project.encode_project(analysis_session.state),
            project.encode_settings(analysis_session.state).encode(),
        )
        saved_files.append(saved)
        if len(past) > 1 and rng.random() < 0.15:
            analysis_session.undo()
            future.append(past.pop())
        elif future and rng.random() < 0.5:
            analysis_session.redo()
            past.append(future.pop())
        else:
            previous_state, step_count = analysis_session.state, len(analysis_session.history.past)
            apply_random_action(analysis_session, rng, files, saved_files)
            if (analysis_session.state, analysis_session.state.key) != (
                previous_state,
                previous_state.key,
            ):
                # A completed replacement drops the steps that started it.
                merged_count = step_count + 1 - len(analysis_session.history.past)
                assert (
                    merged_count == 0
                    or previous_state.removed_files
                    or previous_state.pending_files
                )
                past = past[: len(past) - merged_count]
                past, future = (
                    [*past, (analysis_session.state, compute_results(analysis_session.state))],
                    [],
                )
        expected, expected_results = past[-1]
        reloaded = open_session(analysis_session.build_query())
        reopened = project.open_project(
            "saved", project.encode_project(analysis_session.state)
        ).state
        assert analysis_session.state == reloaded.state == reopened == expected
        assert not analysis_session.save_error and not reloaded.notices
        assert compute_results(reloaded.state) == compute_results(reopened) == expected_results
    cache.clear_cache()  # undoing then recomputes each result, in reverse order
    for expected, expected_results in reversed(past):
        assert (
            analysis_session.state == expected
            and compute_results(analysis_session.state) == expected_results
        )
        analysis_session.undo()
