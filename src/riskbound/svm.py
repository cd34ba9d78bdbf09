"""Support vector machines, under the names that they have in `sklearn.svm`."""

from typing import TYPE_CHECKING

from riskbound.interop.catalogue import namespace

if TYPE_CHECKING:
    from riskbound import SVC as SVC
    from riskbound import SVR as SVR
    from riskbound import LinearSVC as LinearSVC
    from riskbound import LinearSVR as LinearSVR
    from riskbound import NuSVC as NuSVC
    from riskbound import NuSVR as NuSVR
    from riskbound import OneClassSVM as OneClassSVM

__all__, __getattr__, __dir__ = namespace("svm")
