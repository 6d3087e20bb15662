"""Makes River accept the online models as its own.

A model that is opened while River is loaded imports this. Import it yourself only if River comes later.
"""

from river import base

from mixwell import online

base.Classifier.register(online.Classifier)
base.Regressor.register(online.Regressor)
