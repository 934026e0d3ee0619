"""The dendrogram of the clusters."""

import streamlit as st

from grabmdm.analysis.results import Analysis
from grabmdm.app.runtime.charts import show_chart
from grabmdm.plotting.clusters import plot_cluster_tree


def show_tree(analysis: Analysis) -> None:
    """Show the cluster dendrogram, or explain why the published algorithm has none.

    Parameters
    ----------
    analysis : Analysis
    """
    if chart := plot_cluster_tree(analysis):
        show_chart(chart, "cluster tree")
    else:
        st.caption(
            "The published algorithm runs k-means anew for each number of clusters, so they form "
            "no tree. Set Bandwidth to Automatic for nested clusters."
        )
