"""The Export page: tables, figures, the report, the project, and out-of-sample extension."""

from functools import partial

import streamlit as st

from grabmdm.analysis.new_samples import project_new_samples
from grabmdm.app.runtime import session
from grabmdm.app.runtime.charts import show_chart
from grabmdm.app.runtime.display import escape_markdown, show_download_button, show_table
from grabmdm.app.runtime.page import open_page
from grabmdm.app.sections.new_samples import request_new_samples_with_batch
from grabmdm.app.sections.paper_figure import show_paper_figure
from grabmdm.app.sections.uploads import show_project_uploader
from grabmdm.app.widgets import bindings, sidebar
from grabmdm.app.widgets.selection import show_maps
from grabmdm.export import bundle, methods, python_script, report, tables
from grabmdm.export.r_script import format_r_script
from grabmdm.export.workbook import encode_workbook
from grabmdm.persistence import project
from grabmdm.plotting import bandwidth, embedding, spectrum
from grabmdm.plotting.colouring import get_default_colouring
from grabmdm.state.file_reading import prepare_for_export
from grabmdm_core.io.csv_writer import encode_csv

with open_page("Export"):
    with sidebar.open_sidebar():
        show_project_uploader()
    export_state = prepare_for_export(session.get_state(), session.get_read_result())
    full_state = session.get_state()
    result_buttons = st.container(horizontal=True)
    # The project can be saved even when there is no map.
    with st.container(horizontal=True, vertical_alignment="center"):
        show_download_button(
            "Project",
            lambda: project.encode_project(full_state),
            "analysis.grabmdm",
            mime="application/zip",  # or the server would compress it again in transit
            help="Your files and all settings. Open it here to go on.",
        )
        show_download_button(
            "Settings",
            lambda: project.encode_settings(export_state),
            "settings.json",
            help="For grabmdm embed --settings, or for other data.",
        )
        show_download_button(
            "Python script",
            lambda: python_script.format_python_script(export_state),
            "reproduce.py",
            help="Gives the same numbers from the same files.",
        )
        upload_limit_mb = st.get_option("server.maxUploadSize")
        if sum(upload.size for upload in full_state.uploads) > upload_limit_mb * 2**20:
            st.caption(
                f"This server takes uploads of {upload_limit_mb} MB, so the project may open "
                "only in grabmdm on your own computer."
            )
        if export_state.source_kind != "files":
            st.caption("This page's address also restores this map, for anyone.", width="content")
    analysis = session.get_analysis()
    with result_buttons:
        show_download_button(
            "Report",
            lambda: report.render_report(analysis, export_state),
            "report.html",
            type="primary",
            help="One HTML file with the maps, all answers and the methods.",
        )
        show_download_button(
            "Tables (Excel)",
            lambda: encode_workbook(tables.build_result_tables(analysis, export_state)),
            "results.xlsx",
        )
        show_download_button(
            "Tables (CSV, zipped)",
            lambda: bundle.encode_zip(bundle.build_table_files(analysis, export_state)),
            "results.zip",
            help="With a few lines of R that load them.",
        )
        show_download_button(
            "Embedding (CSV)",
            lambda: encode_csv(tables.build_embedding_table(analysis)),
            "embedding.csv",
        )
        for name, suffix in (("AnnData", "h5ad"), ("MuData", "h5mu")):
            show_download_button(
                name,
                partial(bundle.encode_single_cell, analysis, export_state, suffix),
                f"grabmdm_results.{suffix}",
                help="The data with its embedding, layout and clusters, for scanpy and muon.",
            )

    tab = bindings.show_tabs(
        "export_part",
        {
            "figures": "Figures",
            "paper": "Figure for a paper",
            "methods": "Methods text",
            "new": "Place new samples",
        },
    )
    if tab == "figures":
        colouring = get_default_colouring(analysis)
        show_maps(embedding.plot_layout(analysis, colouring, export_state.selected), "export map")
        show_maps(
            embedding.plot_all_embeddings(analysis, colouring, export_state.selected), "export axes"
        )
        show_chart(spectrum.plot_scree(analysis.fit), "export scree")
        show_chart(bandwidth.plot_distances(analysis.fit), "export distances")
    elif tab == "paper":
        show_paper_figure(analysis)
    elif tab == "methods":
        paragraph = methods.format_methods_text(analysis, export_state)
        st.markdown("  \n".join(map(escape_markdown, paragraph.splitlines())))
        show_download_button("Methods text", lambda: paragraph, "methods.txt")
        st.code(python_script.format_python_script(export_state), wrap_lines=True)
        example_tables = {
            "embedding": tables.build_embedding_table(analysis),
            "clusters": tables.build_sample_table(analysis, export_state.groups),
        }
        st.code(format_r_script(example_tables), "r", wrap_lines=True)
    elif new_samples := request_new_samples_with_batch(
        analysis, "New samples, in all views or only some"
    ):
        new_coordinates = project_new_samples(analysis.model, new_samples)
        show_chart(embedding.plot_new_samples(analysis, new_coordinates), "new samples map")
        show_table(new_coordinates.reset_index(names="sample_id"), "new_samples")
