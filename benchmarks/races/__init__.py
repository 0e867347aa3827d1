from benchmarks.races import boosting, clustering, linear, maps, neighbours, trees

RACES = {race.name: race for family in (boosting, trees, neighbours, linear, clustering, maps) for race in family.RACES}
