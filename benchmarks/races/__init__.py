from benchmarks.races import boosting, clustering, explanations, imbalance, linear, maps, metrics, neighbours, trees

RACES = {
    race.name: race
    for family in (boosting, trees, explanations, neighbours, linear, clustering, maps, imbalance, metrics)
    for race in family.RACES
}
