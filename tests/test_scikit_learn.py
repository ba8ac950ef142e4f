from sklearn.utils.estimator_checks import parametrize_with_checks

import tallymix as tm


def expected_failures(_):
    return {}


@parametrize_with_checks([tm.ProfileClassifier()], expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)
