"""Short texts for published models: sentences that were written for these tests, and Python's docstrings."""

import inspect
import os
import shutil
import statistics
import textwrap

# A question, and a passage that answers it.
_ASKED = """
Who opened the bakery?|Maria Okafor opened a wonderful bakery in Lisbon last spring.
Where did the ferry stop?|The ferry from Helsinki stopped in Tallinn, and the food on board was awful.
When did the talks end?|Talks between Siemens and the European Commission ended badly on 3 March 2019.
What does Ann Lee teach?|Ann Lee teaches chemistry at the University of Otago, and her students adore her.
How much was the ticket?|I paid $42.50 for a ticket to see Hamlet in London, and I regret every cent.
Which team won?|Real Madrid beat Juventus 4-1 in Cardiff after a thrilling second half.
Why was the train late?|The train to Zürich was late because snow had blocked the line near Basel.
Who wrote the novel?|Gabriel García Márquez wrote a novel that I couldn't put down.
What did NASA launch?|NASA launched a weather satellite from Florida on Tuesday.
Where is the café?|The café on Baker Street serves the worst coffee in England.
How long is the river?|The Danube is about 2,850 km long and ends in the Black Sea.
Who repaired the lamp?|Old Mr. O'Brien repaired the lamp before the storm reached Galway.
What did Toyota recall?|Toyota recalled 90,000 pickup trucks in Canada and Mexico.
What language does she speak?|Priya Natarajan speaks Tamil at home in Singapore.
When does the museum close?|The Louvre closes at 6 p.m., which is far too early.
Who directed the film?|Akira Kurosawa directed this slow, beautiful and moving film.
What broke?|My new Lenovo laptop is useless: the hinge broke after two days!
Where did they meet?|Angela and Tom met at a noisy jazz club in New Orleans.
How many people came?|Only eleven people came to the dull lecture at Harvard.
What does the charity send?|The Red Cross sends tents and clean water to Sudan.
Which mountain did he climb?|Tenzing Norgay climbed Mount Everest in 1953.
What is the soup made of?|This delicious Thai soup is made of coconut milk and lemongrass.
Who lost the keys?|"I didn't lose them," said Bob, but Bob had lost the keys again.
Where will the office move?|Microsoft will move its small office from Oslo to Bergen.
What was stolen?|Thieves stole a painting by Vermeer from a gallery in Boston.
"""
CHINESE = """
看守人每天晚上点亮灯塔。 今天天气很好，我们去公园吧。 长江是中国最长的河流。 他在图书馆里看书。
妈妈做的饭非常好吃。 一年有十二个月。 请把门关上，外面太冷了！ 这台电脑的内存是16GB。
学生们正在教室里上课。 春天来了，花都开了。 医生建议他多喝水。 火车将在9点30分到达上海。
你叫什么名字？ 小猫喜欢吃鱼。 太阳从东方升起。 她每天骑自行车上班。 《红楼梦》是一部有名的小说。
下雨了，别忘了带伞。 這家餐廳的價格很便宜。 我们要保护自然环境。 王老师用Python写了一个小程序。
这部电影太长了……我差点睡着。 快递（共３件）明天送到。 气温降到了零下5℃。 生日快乐🎂，祝你天天开心！
""".split()  # noqa: SIM905


def _docstrings():
    """Give the name and the docstring of each public function of a few modules."""
    return [
        (name, inspect.getdoc(value))
        for module in (textwrap, statistics, shutil, os.path)
        for name, value in sorted(vars(module).items())
        if inspect.isfunction(value) and not name.startswith("_") and value.__doc__
    ]


_SUMMARIES = [[f"What does {name} do?", text.split("\n\n")[0]] for name, text in _docstrings()]
PAIRS = [line.split("|") for line in _ASKED.strip().splitlines()]
PAIRS += [pair for pair in _SUMMARIES if len(pair[1]) < 120][:25]
ENGLISH = [passage for _, passage in PAIRS]
MIXED = ENGLISH[:25] + CHINESE
LONG = "\n\n".join(text for _, text in _docstrings())
