"""Default weights for common event types, such as view, cart and purchase."""

from collections.abc import Mapping

from graphrec.data.roles import plain

RETURN = -1.0  # the weight of a type that cancels a purchase

TypeWeights = dict[str, float | None]

PURCHASES = {"buy", "purchase", "purchased", "order", "ordered", "transaction"}
DISLIKES = {"dislike", "disliked", "thumbsdown", "hide", "notinterested"}
SKIPS = {"skip", "skipped"}
# 0 makes a real negative, and None leaves the row out.
_NAMES: dict[float | None, set[str]] = {
    None: {"removefromcart", "remove", "removefromwishlist", "viewcart", "unlike", "unfavorite"},
    RETURN: {"return", "returned", "refund", "refunded", "cancel", "cancelled", "canceled"},
    0: {"impression", "shown", "show", "exposure", "viewitemlist", "viewpromotion"}
    | SKIPS
    | DISLIKES,
    1: {"view", "pv", "pageview", "detail", "click", "clicked", "play", "read", "viewed"}
    | {"viewitem", "productviewed", "selectitem", "selectpromotion", "watch", "listen", "stream"},
    2: {"cart", "addtocart", "fav", "favorite", "favourite", "like", "wishlist", "addtowishlist"}
    | {"productadded", "share", "download", "checkout", "begincheckout", "startcheckout"}
    | {"viewcheckout", "addshippinginfo", "addpaymentinfo"},
    4: PURCHASES,
}
USUAL_WEIGHTS = {name: weight for weight, names in _NAMES.items() for name in names}


def type_key(name: str) -> str:
    """Normalise an event type's name, so that `Add To Cart` and `add_to_cart` are equal."""
    return plain(name) if any(map(str.isalpha, name)) else name.strip()


def positive_weights(weights: Mapping[str, float | None]) -> set[float]:
    return {weight for weight in weights.values() if weight and weight > 0}
