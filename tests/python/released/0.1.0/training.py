import numpy as np
import pyrnn

X = np.random.default_rng(0).normal(size=(300, 10, 2))
y = X[:, :, 0].sum(axis=1) > 0
model = pyrnn.ManyToOne(validation_fraction=0.2, max_time=30, verbose=True, random_state=0)
model.fit(X, y, callbacks=[lambda model, record: record["validation_loss"] < 0.2])
figure = model.history_.plot()

model = pyrnn.ManyToOne(epochs=3).fit(X, y, checkpoint="run.checkpoint")  # run it again, and it resumes
