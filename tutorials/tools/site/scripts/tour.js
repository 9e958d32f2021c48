// The first walk, for someone who has never seen a Transformer.

import { t } from "explorer/dom.js";

const ATTENTION = "sublayer.heads.attention";

export const FIRST_WALK = [
  {
    stop: "source_input.embedding",
    picture: "output",
    title: t("Words become numbers"),
    says: t(
      "The sentence is cut into tokens: words, or pieces of words. Each token picks its own row of 128 numbers from a table. From here on, the model sees only such rows.",
    ),
  },
  {
    stop: `encoder.layers.0.self_attention.${ATTENTION}`,
    head: 1,
    picture: "weights",
    title: t("The words look at each other"),
    says: t(
      "A word's meaning depends on the words around it. So each token takes a little from the others. That is called attention. In the picture, each row is a token, and the strong squares show which tokens it takes most from.",
    ),
  },
  {
    stop: `decoder.layers.1.cross_attention.${ATTENTION}`,
    head: 1,
    picture: "weights",
    title: t("The German looks at the English"),
    says: t(
      "The model writes the German one token at a time. Before each, it looks back at the English. Pick a row, and find its strongest square. That is often the English word that is being translated.",
    ),
  },
  {
    stop: "output",
    picture: "output",
    title: t("A score for every word"),
    says: t(
      "At the end, the model gives a score to each token that it knows, for each place in the German. A high score means “this comes next”. The picture shows the best few.",
    ),
  },
  {
    stop: "loss",
    picture: "probabilities",
    title: t("How wrong was it?"),
    says: t(
      "The scores become probabilities. The loss is one number that says how little the model expected the right words. It is 0 if the model was sure of them all. To learn is to make the loss smaller.",
    ),
  },
  {
    stop: "loss",
    back: true,
    picture: "logits",
    title: t("Now we turn round"),
    says: t(
      "For each score we ask: if it were a little higher, would the loss rise or fall? The answers are called the gradient. In the picture, the right word of each row is blue. Raising that score would lower the loss.",
    ),
  },
  {
    stop: `decoder.layers.1.cross_attention.${ATTENTION}`,
    back: true,
    head: 1,
    picture: "weights",
    title: t("The gradient travels back"),
    says: t(
      "Each layer is told the gradient of what it gave out, and works out the gradient of what it took in. Here is attention again. A blue square in its gradient says: looking there a little more would have helped.",
    ),
  },
  {
    stop: "source_input.embedding",
    back: true,
    picture: "weight",
    title: t("Every weight learns its part"),
    says: t(
      "We are back at the table of words. Each number that the model can learn now has a gradient. Move each a little against it, and the loss falls. That is all that training does, many times over. To watch it, press “Change a word” above.",
    ),
  },
];
