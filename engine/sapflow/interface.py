"""All that `sapflow_protocols` may use of the core, besides its public names and three folders.

Those are `events`, `tables` and `compiled`. None of it is public.
A name is imported on first use, so that a command loads only what it needs.
"""

from typing import TYPE_CHECKING

from sapflow.lazy import lazy_names

if TYPE_CHECKING:
    from sapflow.batch.labelling import learn_labels
    from sapflow.batch.laplacian import LaplacianSolver
    from sapflow.batch.nearest import nearest_neighbour_graph
    from sapflow.driver import Driver
    from sapflow.forests import keys, numbers
    from sapflow.graph.labels import TIE
    from sapflow.graph.names import hashes_of
    from sapflow.guard import abandon
    from sapflow.learning import weights
    from sapflow.learning.boosting import Trees, leaf_of
    from sapflow.learning.training import built_in, failed, score, score_each, train
    from sapflow.learning.vertex_training import fit_vertex_trees
    from sapflow.loading import frames, graphs
    from sapflow.loading.features import describe_all, described, feature_rows
    from sapflow.reader import Reader
    from sapflow.reads.partition import partition
    from sapflow.replica import Replica, Shipment
    from sapflow.selection import edges, suggestions
    from sapflow.selection.centers import farthest_first
    from sapflow.selection.network import Network, adjacency_of, arcs_of, ranks
    from sapflow.selection.rooted import RootedForest
    from sapflow.selection.uncertainty import Walks
    from sapflow.tape.steps import Page
    from sapflow.tape.tape import Forests

__getattr__ = lazy_names()
