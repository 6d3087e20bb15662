"""Feature rules, for `features=`: `mw.classifier("mail", features=[Words("subject", max_n=2), Date("sent")])`."""

from mixwell_core.features.spec import (
    Bins,
    Category,
    Characters,
    Date,
    Features,
    Ignore,
    Number,
    Product,
    Regex,
    Replace,
    Rescale,
    Split,
    Words,
)

__all__ = [
    "Bins",
    "Category",
    "Characters",
    "Date",
    "Features",
    "Ignore",
    "Number",
    "Product",
    "Regex",
    "Replace",
    "Rescale",
    "Split",
    "Words",
]
