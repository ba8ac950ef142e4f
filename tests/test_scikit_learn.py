import tallymix as tm
from sklearn.utils.estimator_checks import parametrize_with_checks


def expected_failures(_):
    return {}


@parametrize_with_checks([tm.ProfileClassifier()], expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)
