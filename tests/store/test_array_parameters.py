import pytest
from sqlalchemy import insert, select

from scholiast.store.array_parameters import create_membership_condition
from scholiast.store.schema.search import index_deletions


@pytest.mark.postgres
def test_membership_condition_matches_any_number_of_integers_or_strings(expert):
    names = ['a "quoted", {name}', "back\\slash", "東京", "NULL", "7"]
    rows = [{"id": 2**40 + index, "collection": name, "item": index} for index, name in enumerate(names)]
    with expert.services.database.write() as connection:
        connection.execute(insert(index_deletions), rows)

        def find_items(column, values):
            query = select(index_deletions.c.item).where(create_membership_condition(column, "values"))
            return sorted(connection.scalars(query, {"values": values}))

        assert find_items(index_deletions.c.collection, {*names[1:], "other"}) == [1, 2, 3, 4]
        assert find_items(index_deletions.c.collection, names[:1]) == [0]
        assert find_items(index_deletions.c.id, [*range(40_000), 2**40 + 2]) == [2]
        assert find_items(index_deletions.c.id, []) == []
        assert find_items(index_deletions.c.collection, []) == []
