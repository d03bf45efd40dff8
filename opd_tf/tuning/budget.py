"""How a search divides its minutes or steps between the trials and the final run.

A stored search counts in epochs, so their length for a given budget is part of its format.
"""

import math
from dataclasses import dataclass

from opd_tf.errors import InputError

DEFAULT_MINUTES = 10
TRIALS_SHARE = 0.5
# In epochs, with the time that scoring takes: Hyperband's first two rounds, and all of them.
FEWEST_EPOCHS, MOST_EPOCHS = 19, 80
# A trial shorter than the first does little but start up. One of the second tells enough.
USEFUL = {"minutes": (0.15, 0.5), "steps": (1, 750)}


@dataclass(frozen=True)
class Budget:
    """A `total` in the `unit` of minutes or steps, and perhaps a limit on the number of trials."""

    total: float
    unit: str
    trials: int | None = None

    @classmethod
    def of(cls, minutes: float | None, steps: int | None, trials: int | None) -> Budget:
        """The budget that `tune`'s arguments give."""
        if minutes is not None and steps is not None:
            raise InputError("Give a search either minutes or steps, not both.")
        if minutes is not None and not 0 < minutes < math.inf:
            raise InputError(f"minutes must be a positive number. Received: {minutes}")
        for name, count in (("steps", steps), ("trials", trials)):
            if count is not None and not (count >= 1 and count % 1 == 0):
                raise InputError(f"{name} must be a positive whole number. Received: {count}")
        total, unit = (steps, "steps") if steps else (minutes or DEFAULT_MINUTES, "minutes")
        return cls(float(total), unit, trials and int(trials))

    @property
    def for_trials(self) -> float:
        """The part that trials may use. What they leave goes to the final run."""
        return TRIALS_SHARE * self.total

    @property
    def epoch(self) -> float:
        """The length of a trial, or of Hyperband's shortest."""
        share, (least, enough) = self.for_trials, USEFUL[self.unit]
        usual = max(share / MOST_EPOCHS, min(share / FEWEST_EPOCHS, enough), min(least, share))
        length = share / self.trials if self.trials else usual
        return max(1, int(length)) if self.unit == "steps" else length
