"""The settings of jobs. Clients check them before anything is sent, and the coordinator checks them again."""

from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from mixwell_core.errors import InvalidInput


class Options(BaseModel):
    """The base of every job's settings. They must survive JSON."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def of(cls, **settings: Any) -> Self:
        """Checked settings, or `InvalidInput` that names the wrong one."""
        plain = {name: v.item() if isinstance(v, np.generic) else v for name, v in settings.items()}
        try:
            return cls(**plain)
        except ValidationError as error:
            first = error.errors()[0]
            reason = first["msg"].removeprefix("Value error, ")
            if first["loc"]:
                name = str(first["loc"][0])
                reason = f"{name}={plain.get(name)!r}: {reason[0].lower()}{reason[1:]}"
            raise InvalidInput(reason) from None
