"""The checks of module @NN@."""

from grader.module import Exercise, Module, Trial

ONE_PRODUCT = 1e-6  # a single float32 rounding of a number below 10

module = Module(
    "@TITLE@",
    files={"numpy": "@FILE@"},
    exercises=[Exercise("leaky_relu(x[...], slope) -> y[...]")],
)
activation = module.task("@NN@.1", "An activation")


@activation.check(points=60)
def any_shape(t: Trial) -> None:
    """leaky_relu, any shape"""
    for shape in ((40,), (2, 3, 8)):
        t.matches_oracle("leaky_relu", t.normal(*shape), atol=ONE_PRODUCT)


@activation.check(points=30)
def given_slope(t: Trial) -> None:
    """leaky_relu, given slope"""
    t.matches_oracle("leaky_relu", t.normal(4, 10), slope=0.2, atol=ONE_PRODUCT)


@activation.check(points=10)
def side_effects(t: Trial) -> None:
    """no side effects"""
    for _ in range(2):
        t.call("leaky_relu", t.normal(4, 10))
    t.had_no_side_effects("leaky_relu")
