"""A database that counts the statements of its reads."""

from kaon.store.database import Database


class CountingDatabase(Database):
    statements = 0

    def read(self, work):
        def counted(tx):
            result = work(tx)
            self.statements += tx.statement_count
            return result

        return super().read(counted)
