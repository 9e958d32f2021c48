"""softmax (chapter 4)

把每一行分数变成总和为 1 的权重。

    x, y, d_y, d_x   (..., K)，“一行”指的是最后一个轴
    hide             None，或者能广播到 x 的形状的布尔数组。True 表示被遮蔽。

被遮蔽的位置权重为 0，其余位置的权重之和仍为 1。如果一行全部被遮蔽，结果应当全为零，
而不是 NaN。分数为 10,000 或 -10,000 这样的值时也必须算对。`hide` 没有梯度。

（题目和提示由 AI 模型译自英文，model-translated。）
用时：大约 40 分钟（估计值）。这是一道核心练习。
阅读：numformer 仓库里的 tutorials/zh/04-softmax-and-loss.md
检查：numformer exercises check softmax
提示：numformer exercises hint softmax
"""

import numpy as np

from numformer import Layer


class Softmax(Layer):
    """y = exp(x) / sum(exp(x)) along the last axis. Where `hide` is True, y is exactly 0."""

    def forward(self, x, *, hide=None):
        raise NotImplementedError  # replace this line

    def backward(self, d_y):
        raise NotImplementedError  # replace this line
