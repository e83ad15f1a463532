"""The statistical constants, each with its reason.

Sizes that only trade time for memory stand beside the code that they bound.
"""

# Guards against a divisor of zero. Its square is still a normal float.
TINY = 1e-150

# --- The initial design, and what a certificate needs beside its draws

# The arms of the first fit.
FIRST_ARMS = 8
# Distinct arms behind any certificate from a smooth model. Fewer cannot show that the model is wrong.
BREADTH = 30
# The same for a metric that has not varied yet, and before a space is given up. By then a region that holds a
# fiftieth of it has been seen 19 times in 20.
FULL_BREADTH = 150
# A feature with more numeric values than the first is binned. The pairs of d features grow as d², so each
# feature has the second over d² bins, and the third at least.
LEVELS = 12, 32, 3
# Repeats behind a certificate when the noise is learned. They give its size to about a fifth.
REPEATS = 12
# Until then: this many repeats, and one more for so many distinct arms.
FIRST_REPEATS, ARMS_PER_REPEAT = 2, 8
# Evaluations behind a certificate for a space that a program shows as it runs, unless the user has said how
# it varies. It may take a branch by chance.
INFERRED_EVALUATIONS = 10
# The default ε, as a share of the interquartile range.
DEFAULT_EPSILON = 0.1

# Repeats behind a certificate when a noise that matters is stated, and the share of ε from which it matters.
# They show a noise that is twice as large in three runs of four.
CHECKING_REPEATS, NOISE_THAT_MATTERS = 8, 0.2


# --- The observations

# Standard deviations at which a normal law is matched to a law with heavier tails: about one chance in 100.
TAIL = 2.3
# How alike the arms' noises are, as degrees of freedom from "they differ widely" to "all equal", and the
# prior.
ALIKENESS = (2.0, 0.1), (5.0, 0.1), (10.0, 0.15), (30.0, 0.15), (1000.0, 0.5)
# The noise that is assumed before any repeat has differed, as a share of the arms' spread.
FIRST_NOISE = 0.3
# Exact repeats that make a metric deterministic; and one of few levels, which repeats by chance far more
# often.
EXACT_REPEATS = 6, 40
# The most levels of a metric that counts as rounded. A finer grid adds nothing to the noise that repeats
# show.
FEW_LEVELS = 24
# The degrees of freedom that a rough variance counts for: a standard error, which may come from as few as
# three replicates, or the guess at the blocks' offsets before any are linked.
GUESS_FREEDOM = 2
# A row is weighted down only if its stated variance is this many times the usual one, as chance alone makes
# it once in 500 rows.
ROUGH_ROW = 9.0
# Repeats overrule a stated variance if their scatter has a chance below the first level. Below the second,
# the result says so.
CONTRADICTION_LEVELS = 0.03, 1e-3
# A value is a jump from this z-score on, which normal noise reaches twice in a million.
JUMP = 5.0
# The largest jump that is allowed for at other arms, in units of ε. Ruling one out takes three times as many
# evaluations.
LARGEST_JUMP = 200.0
# The least noise of a metric that has jumps or offsets, in units of ε. Its values are not exact.
LEAST_NOISE = 0.01
# The steps from which an arm's own scatter is known well enough to judge its jumps by.
OWN_SCATTER_STEPS = 6
# The values that an arm is taken to have at a bound or a jump, beside those seen. It is z² / 2 in Agresti and
# Coull's interval: after n values without one, its chance is below about 3.5 / n.
UNSEEN_COUNT = 2.0
# One arm may jump this many times as often as the pool does.
UNEVEN_JUMPS = 4.0
# A value is wild beyond a gap of so many times the others' extent, and so many ε: ruling out jumps of that
# size would take thousands of evaluations of each arm.
CLIFF_EXTENTS, CLIFF_TOLERANCES = 8.0, 500.0
# Up to this share of wild arms is left out of a model. More are a region, which it must see.
FEW_WILD = 0.1
# A correlation of the noise is used if it is this many standard errors, and this far, from 0.
CLEAR_CORRELATION = 3.0, 0.15

# --- Blocks

# Blocks are taken as seeds or examples if none holds an arm twice, and one holds this share of the arms.
PAIRED_SHARE = 0.8
# A metric has few levels if over this share of its values tie with another in their block.
TIED_SHARE = 0.6

# --- Slips of the hand

# A value is pointed out if, among this many or more, a gap of so many times the others' range parts it from
# them, and it is a `JUMP` from its prediction. A slipped decimal in a typical value is that far.
# Among fewer than twice as many, the range is less sure, and the gap must be up to twice as wide.
SLIP_VALUES, SLIP_EXTENTS = 7, 1.5

# --- Failures

# So many failures of one arm in a row are enough to look for their cause, and so many early stops to give up.
FAILURES = 3
# The Beta prior of a working arm's rate of failure: so many failures, successes, and tries at the run's rate.
# Where nothing else fails, four strikes are then too many for bad luck.
FAILURE_PRIOR = 0.25, 2.0, 6.0
# The prior odds that an arm always fails; and the posterior odds against that, at which it is set aside.
BROKEN_ODDS, MISTAKEN_FAILURE = 0.1, 0.005
# After this many failures in a row, an arm that has worked is tried, to see whether anything works.
CONTROL_AFTER = 8
# Failures in a row that end a run: so many for each arm, within these bounds.
OUTAGE_BOUNDS = 100, 1000
# While working arms fail less often than this, a single failure inside a failing region is believed.
RARE_MISHAPS = 0.1
# The nearest evaluated arms that must all have failed before an arm of a fixed pool is given up untried.
FAILING_NEIGHBOURS = 3
# A point counts as nearer to failure from a little before halfway, so that most tries at the edge succeed.
FAILURE_MARGIN = 1.25
# The same for the expected improvement, which would press against the edge all the time.
SEARCH_FAILURE_MARGIN = 3.0
# The prior width of the log odds of failure across the unit cube. It is large, since edges are mostly sharp.
FAILURE_SLOPE = 10.0
# Standard deviations past which an event counts as ruled out (3 in 100,000).
SURE = 4.0

# --- The Gaussian process

# Normal priors on the hyperparameters, as (centre, width, bounds), for standardised metrics on the unit cube.
# Log lengthscales are about this factor of √d, the cube's diagonal. Then the width, the least, and the room
# above.
LENGTHSCALE_PRIOR = 0.8, 1.2, -4.0, 4.0
# The logit share and the log rate of the Matérn part: small, and a little finer than the RBF part, unless the
# data say otherwise.
ROUGH_SHARE_PRIOR, ROUGH_RATE_PRIOR = (-2.0, 3.0, (-9.0, 6.0)), (0.5, 1.5, (-2.0, 7.0))
# The log variance of the smooth part. A trend over the cube needs more than the values' own variance.
AMPLITUDE_PRIOR = 1.5, 2.0, (-4.0, 9.0)
# The entries that mix the metrics. A width of 1 leaves their correlation about uniform.
MIXING_PRIOR = 0.0, 1.0, (-8.0, 8.0)
# The log variance of an arm's own effect. This only guides the mode, which guesses and certifies nothing.
OWN_EFFECT_PRIOR = -7.0, 3.0, (-13.0, 3.0)
# For a certificate its standard deviation is log-uniform, from this share of ε to this many spreads.
OWN_EFFECT_RANGE = 0.1, 3.0
# The grid about the mode: shifts of the log lengthscales and of the log amplitude.
LENGTHSCALE_SHIFTS, AMPLITUDE_SHIFTS = (-0.5, 0.0, 0.5), (-0.8, 0.0, 0.8)
# The weights of the components. The last are narrow, since a certificate's risk lies in that tail.
STRATA = 0.55, 0.3, 0.12, 0.03
# Evaluations are planned under a component in the middle of this cautious tail, to settle its doubts.
CAUTIOUS_SHARE = 0.15
# The log factor on learned noise. It is wide, since the replicates have their own say.
NOISE_FACTOR_PRIOR = 0.0, 3.0, (-12.0, 4.0)
# The bends of the features and the inverse tanh of the skews: mild, and bounded where the maps stay monotone.
WARP_PRIOR = 0.0, 0.6, (-1.5, 1.5)
# Growth of the distinct arms, the values and the replicates at which it is refitted. Less hardly moves a fit.
REFIT_GROWTH = 1.15, 1.3, 1.3
# Standard deviations at which a normal law is matched to the skewed posterior: the tail that decides a stop.
SKEW_REACH = 3.0
# Many unmeasured arms could each refute an answer, so the tail that the widening matches is this far past δ.
WIDENING_TAIL = 0.01
# A low-rank kernel serves if what it leaves out is at most this share of the variance of an arm's own values.
LOW_RANK_LOSS = 0.05
# Spreads of the measured arms within which an independent arm that was never measured is expected.
UNSEEN_SPREADS = 3.0

# --- Draws and the stop

# The share of the risk that is spent on arms that are not drawn.
NEGLECT = 0.02
# The chance of failure above which an answer is not worth refining.
HOPELESS = 0.5
# A quick answer is looked at closely if its failures exceed the risk by no more than the risk and this much,
# and at most by the second: about the error of the quick draws.
QUICK_SLACK = 0.025, 0.08
# The same for the careful answer, before it is tested.
CAREFUL_SLACK = 0.005
# The level of the bound on the share of draws that fail.
MONTE_CARLO_LEVEL = 0.95
# The failing draws that a test must expect to see. A smaller risk is tested on inflated draws.
COUNTABLE = 40
# With noise, the risk is at most δ over this: a table with an arm just beyond ε errs more than the average
# one.
NOISY_DIVISOR = 2.0
# Under a flat prior nothing accounts for near-ties, so the noise counts as at least this many times ε.
FLAT_COARSENESS = 4.0
# Looks at a near-tie are independent about once for each factor of e in the data. Each of the first few
# costs this many times the risk; later ones cost more, by this power, so that their sum is finite.
LOOK_PRICE, EARLY_LOOKS, LATE_LOOK_POWER = 10.0, 5.5, 2.5

# A run ends uncertified once all but this share of its doubt is about arms that may not be proposed again.
REDUCIBLE_DOUBT = 0.1

# --- Choosing an answer, and the next evaluations

# What an unlikely optimum must add to the chance of success, as a share of δ, to be returned.
ANSWER_PRICE = 0.05
# What a further arm must gain, in units of ε, to join a short list; and the longest list that a run aims at.
LEAST_GAIN, LONGEST_LIST = 0.005, 12
# Overstating how far an answer reaches saves evaluations on crowded fronts.
REACH_FACTOR = 1.3
# Factors by which draws are stretched until they show enough faults to plan from.
INFLATIONS = 1.5, 2.0, 2.8, 4.0, 8.0, 32.0, 1e3
# One plan covers this share of the evaluations so far, since so little more data hardly changes the choice.
# Without a process to refit, nor does the second, as long as it passes over no chance to stop.
LOOKAHEAD, FAR_LOOKAHEAD = 50, 7  # as divisors
# PaVeBa's regions grow by this factor each time that an uncertified answer reopens the arms.
REOPENING_GROWTH = 1.2

# --- Growing a pool

# The first sample of a space.
FIRST_POOL = 256
# Growth of the evaluations at which the space is searched again.
SEARCH_GROWTH = 1.2
# `LENGTHSCALE_PRIOR` for a space. A search never varies a feature that an early fit has written off, and then
# nothing corrects the fit. So the lengthscales are held shorter and closer together.
SEARCH_LENGTHSCALE_PRIOR = 0.35, 0.6, -4.0, 5.0
# The factor on the deviations in the expected improvement. At 1, the search explores for longer, and a
# certificate costs more.
SEARCH_DOUBT = 0.7
# What escaping the front counts for, beside the gain in weighted sums.
ESCAPE_WEIGHT = 0.3
# The search leads while some point is expected to gain the second figure beyond the first, in units of ε.
WORTHWHILE = 0.25, 0.01
# What a point must add to the front, in units of ε, to join the pool: in the mean, or one deviation above it.
JOINING_GAINS = 0.08, 0.25

# A certificate speaks for a space only if its model leaves at most this share of an objective's variance over
# the space open. Else a better region may well be unseen.
UNEXPLAINED_SHARE = 0.035
# Nor may own effects and ripples have a deviation of more than so many ε: among countless points, some lie
# far out. The first limit is wider, since noise can pass for own effects.
ROUGHNESS = 0.5, 0.2
# A ripple is what varies within this share of a feature's range.
RIPPLE_SCALE = 0.2

# --- The forecast

# The draws that are played forward. Each takes about a second.
FORECAST_DRAWS = 4
# What the model's own error adds to the deviation of their log totals.
FORECAST_ERROR = 0.25
# Where a play is cut short, at least this share of the arms in doubt is measured; neighbours settle the rest.
LEAST_SETTLED = 0.25
