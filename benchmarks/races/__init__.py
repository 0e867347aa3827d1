from benchmarks.races import boosting, clustering, linear, maps, metrics, neighbours, trees

RACES = {
    race.name: race
    for family in (boosting, trees, neighbours, linear, clustering, maps, metrics)
    for race in family.RACES
}
