/**
 * Embeds and ranks texts with Hugging Face's encoder models. These classes need {@code ai.djl.huggingface:tokenizers}
 * on the class path. The models for LangChain4j and Spring AI are built on them.
 */
package org.ndgraph.text;
