"""The models. Each format has at least one. Their choices of words are few, so that look-alikes are common."""

from conformance.histories.models import code, data, prose, settings

MODELS = {**data.MODELS, **settings.MODELS, **prose.MODELS, **code.MODELS}
