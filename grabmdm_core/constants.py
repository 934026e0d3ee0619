"""The constants of the automatic method, each with its reason. docs/methods.md has the formulas."""

# --- Detecting a view's kind ---

# Fewer integer columns give too poor an estimate of a sample's depth.
MIN_COUNT_COLUMNS = 8
# The median column skewness of amounts. A lognormal reaches it at a spread of 30%.
SKEWNESS_THRESHOLD = 1.0
# The 99th percentile of amounts divided by their median. Log-transformed values fall below it.
DYNAMIC_RANGE_THRESHOLD = 4.0
# The fraction of columns that must be dispersed like counts. Also the fraction that must stay
# below the view's maximum, or else the view is a bounded scale such as scores or pixels.
MIN_COLUMN_FRACTION = 0.9
# Rounding changes the row sums of a composition by less than this fraction.
CONSTANT_SUM_TOLERANCE = 0.01
# From this column count and fraction of zeros, a row's norm mostly counts its detected features.
MIN_SPARSE_COLUMNS = 100
MIN_SPARSE_ZERO_FRACTION = 0.3

# --- Preprocessing a view ---

# With this few columns the noise variance is uncertain, and its estimate is halved.
NARROW_VIEW_COLUMNS = 10
# With more columns, values that span orders of magnitude are evidence of amounts.
WIDE_VIEW_COLUMNS = 30
# Later principal components are mostly non-white noise, which degrades the neighbour search.
MAX_COMPONENTS = 20
# Variances are raised to the power 1 − this, so that one gradient cannot dominate the others.
WHITENING_STRENGTH = 0.25
# Enough components to impute a missing value, and few enough to solve a system for every row.
IMPUTATION_COMPONENTS = 10
# In standard deviations: a value that is missing not at random lies in its column's tail.
MISSINGNESS_PATTERN_SCALE = 3.0
# A variance this many times the largest expected from noise counts as structure.
NOISE_EDGE_MARGIN = 1.25

# --- Comparing the views ---

# The cost of the distance correlation test is quadratic in the sample count.
MAX_AGREEMENT_SAMPLES = 600
# For n × distance correlation + 1. Independent views exceed it with probability below 1%.
AGREEMENT_THRESHOLD = 6.6
# Times the mean variance between neighbours. Limits how far whitening amplifies a component.
LOCAL_RIDGE = 0.2
# A fraction of a view's variance. Whitening never amplifies finer detail.
MIN_LOCAL_VARIANCE = 0.002

# --- The kernel ---

# The perplexity is this times √n. One step applies two kernels, so it reaches much further.
NEIGHBOURS_PER_SQRT_N = 0.5
# With a lower perplexity, small datasets split into pairs.
MIN_NEIGHBOURS = 3.0
# A fraction of a view's variance: its error as a measure of the shared structure, even without
# noise. It is added to the noise variance in the joint view's inverse-variance weights.
VIEW_MISMATCH_VARIANCE = 0.15

# --- Axes and clusters ---

# Clustering uses this times √n axes, because more samples contain more clusters.
AXES_PER_SQRT_N = 1.2
# In diffusion steps. Axes that decay more slowly all mark connected components equally well.
MAX_MULTISCALE_WEIGHT = 10.0
# The fraction of the squared diffusion distances that the first m axes must retain.
RETAINED_ENERGY_FRACTION = 0.9
# In diffusion steps. An axis that decays more slowly marks a connected component, and gets extra
# weight in the tree: along two rings, the multiscale weights of many axes are nearly equal.
COMPONENT_RELAXATION_TIME = 300.0
# The gap between two pieces is at least this many times the longest link within any piece.
PIECE_GAP_RATIO = 2.0
# Pairs of samples can be that close by chance.
MIN_PIECE_SIZE = 3
# Brackets standard modularity (resolution 1), which splits large classes and merges small ones.
RESOLUTION_RANGE = (0.15, 1.5)
# At this resolution, only splits between connected components increase modularity.
MIN_RESOLUTION = 1e-4
# At this resolution, one cluster is still optimal for noise, but not for real groups.
NULL_RESOLUTION = 0.5
# A child this many times larger than its sibling inherits the parent's cluster label. A ratio of
# 1 would make the labels of equal halves unstable.
RELABEL_SIZE_RATIO = 1.4

# --- The layout ---

# The t-SNE perplexity is this times √n: about the reach of one step of the random walk.
LAYOUT_NEIGHBOURS_PER_SQRT_N = 1.2
# The fraction of the attraction that comes from affinities at three times that perplexity.
LAYOUT_WIDE_AFFINITY_WEIGHT = 0.3
# The final factor on the attraction. Larger values fragment a continuum and shrink clusters.
EXAGGERATION = 1.1
# Relative to an attraction of 1. It moves whole clusters, but no sample out of its cluster.
ANCHOR_STRENGTH = 0.01
# The third axis's multiscale weight relative to the first's. Across this range, the weight of the
# first two axes in the layout falls from 1 to 0.
THIRD_AXIS_RATIO_RANGE = (0.3, 0.45)
# The variance that two axes explain relative to the t-SNE layout. Across this range, their weight
# in the layout rises from 0 to 1.
AXES_SUFFICIENCY_RANGE = (0.85, 0.9)
# The floor of that ratio's denominator, as a fraction of the multiscale-weighted axes' variance.
# Noise stays far below it.
LAYOUT_EXPLAINED_VARIANCE_FLOOR = 0.65
# The distance to a sample's √n-th neighbour, over the layout's radius. Across this range, the
# weight of the first two axes in the layout rises from 0 to 1: below it, groups are drawn as dots.
AXES_SPREAD_RANGE = (0.015, 0.03)

# --- Large data ---

# 400 MB of float64. A sparse matrix with a larger dense size stays sparse.
MAX_DENSE_VALUES = 50_000_000
# The number of highly variable features used from such a matrix, as is usual for single cells.
VARIABLE_FEATURE_COUNT = 3000
# A remote sample is this many robust standard deviations from every well-populated region.
REMOTE_SAMPLE_Z_THRESHOLD = 5.0
# The landmarks reserved for remote samples: enough for a few rare groups, and too few to distort
# the embedding.
REMOTE_LANDMARK_FRACTION = 0.1
