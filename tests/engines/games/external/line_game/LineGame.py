"""Three in a line on an n × n board, written to alpha-zero-general's interface and habits."""

import numpy as np

from .lines import has_line


class LineGame:
    def __init__(self, n):
        self.n = n

    def getInitBoard(self):
        return np.zeros((self.n, self.n), int)

    def getBoardSize(self):
        return self.n, self.n

    def getActionSize(self):
        return self.n**2 + 1  # the last is a pass, which is never legal

    def getNextState(self, board, player, action):
        after = np.copy(board)
        after.flat[action] = player
        return after, -player

    def getValidMoves(self, board, player):
        return np.append(board.ravel() == 0, 0)

    def getGameEnded(self, board, player):
        for result in (1, -1):
            if has_line(board == result * player):
                return result
        return 0 if (board == 0).any() else 1e-4

    def getCanonicalForm(self, board, player):
        return player * board

    def getSymmetries(self, board, pi):
        policy = np.reshape(pi[:-1], board.shape)
        return [
            (flip(np.rot90(board, turns)), [*flip(np.rot90(policy, turns)).ravel(), pi[-1]])
            for turns in range(1, 5)
            for flip in (np.fliplr, np.array)
        ]
