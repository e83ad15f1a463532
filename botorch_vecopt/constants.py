"""The statistical constants, each with its reason.

Sizes that only trade time for memory stand beside the code that they bound.
"""

# Guards against a divisor of zero. Its square is still a normal float.
TINY = 1e-150

# --- The initial design, and what a certificate needs beside its draws

# The first fit gets this many arms more than there are features, within these bounds.
DESIGN_EXTRA, DESIGN_BOUNDS = 5, (8, 24)
# Distinct arms behind any certificate from a smooth model. Fewer cannot show that the model is wrong.
BREADTH = 30
# The same, for a metric that has not varied yet. By then a region that holds a fiftieth of the pool has been
# seen 19 times in 20.
BREADTH_IF_FLAT = 150
# A narrow peak can hide between those arms. With one or two numeric features it is affordable to leave no arm
# farther from an evaluated one than this share of the kernel's finest scale, within these shares of the
# range.
HOLE_SHARE, HOLE_BOUNDS = 0.25, (0.04, 0.15)
# Repeats behind a certificate when the noise is learned. They give its size to about a fifth.
REPEATS = 12
# Until then: this many repeats, and one more for so many distinct arms.
FIRST_REPEATS, ARMS_PER_REPEAT = 2, 8
# The default ε, as a share of the interquartile range.
DEFAULT_EPSILON = 0.1

# --- Failures

# An arm is set aside after this many failures in a row, or this many results in a row that lack one metric.
# A gap in one metric is commoner than a failure, and says less of the arm.
FAILURES, OMISSIONS = 3, 12
# After this many failures in a row, an arm that has worked is tried, to see whether anything works.
CONTROL_AFTER = 8
# Failures in a row that end a run: so many for each arm, within these bounds.
OUTAGE_BOUNDS = 100, 1000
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
# The log variance of an arm's own effect. Nothing continuous links combinations of a few settings, so theirs
# are expected to be larger.
OWN_EFFECT_PRIOR, DISCRETE_OWN_EFFECT_PRIOR = (-8.0, 3.0, (-13.0, 3.0)), (-5.3, 1.2, (-13.0, 3.0))
# The log factor on learned noise. It is wide, since the replicates have their own say.
NOISE_FACTOR_PRIOR = 0.0, 3.0, (-12.0, 4.0)
# From this many replicates on, the model may raise their estimate of the noise, but lower its log only so
# far.
REPLICATES_OUTRANK = 4, -0.3
# The bends of the features and the inverse tanh of the skews: mild, and bounded where the maps stay monotone.
BEND_PRIOR, SKEW_PRIOR = (0.0, 0.6, (-1.6, 1.6)), (0.0, 0.6, (-1.5, 1.5))
# Growth of the distinct arms, the values and the replicates at which it is refitted. Less hardly moves a fit.
REFIT_GROWTH = 1.15, 1.3, 1.3
# The least own effect without noise, as a standard deviation in units of ε. With neither noise nor an own
# effect, exact ties would reward degenerate lengthscales without bound.
LEAST_OWN_EFFECT = 0.15
# Standard deviations at which a normal law is matched to the skewed posterior: the tail that decides a stop.
SKEW_REACH = 3.0
# Many unmeasured arms could each refute an answer, so the tail that the widening matches is this far past δ.
WIDENING_TAIL = 0.01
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
# The share of δ that a single fault may take.
ONE_FAULT = 0.1
# Looks at a near-tie are independent about once for each factor of e in the data. Each of the first few
# costs this many times the risk; later ones cost more, by this power, so that their sum is finite.
LOOK_PRICE, EARLY_LOOKS, LATE_LOOK_POWER = 10.0, 5.5, 2.5

# --- Choosing an answer, and the next evaluations

# What an unlikely optimum must add to the chance of success, as a share of δ, to be returned.
ANSWER_PRICE = 0.05
# Standard deviations by which an arm may seem infeasible and still be considered for a covering answer.
FEASIBILITY_REACH = 1.5
# Unlikely faults keep some extra weight, lest an arm that began unluckily be left alone.
TEMPER = 0.8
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
SEARCH_GROWTH = 1.1
# What a point must add to the front, in units of ε, to join the pool: in the mean, or one deviation above it.
JOINING_GAINS = 0.08, 0.25
