from sklearn.datasets import load_diabetes, load_iris
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from nearshot import InContextClassifier, InContextRegressor


@parametrize_with_checks(
    [
        kind(learner)
        for kind in (InContextClassifier, InContextRegressor)
        for learner in ("auto", "nearest")
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_classifier_in_a_searched_pipeline():
    grid = {"incontextclassifier__learner": ["auto", "nearest"]}
    search = GridSearchCV(make_pipeline(PCA(3), InContextClassifier()), grid, cv=2)
    assert search.fit(*load_iris(return_X_y=True)).best_score_ > 0.9


def test_search_finds_that_descent_beats_one_neighbour_on_noisy_numbers():
    grid = {"incontextregressor__learner": ["nearest", "auto"]}
    search = GridSearchCV(make_pipeline(PCA(8), InContextRegressor()), grid, cv=2)
    search.fit(*load_diabetes(return_X_y=True))
    assert search.best_params_ == {"incontextregressor__learner": "auto"}
    assert search.best_score_ > 0.4
